package console

import (
	"context"

	"github.com/weirflow/weir/internal/rpki"
)

// VRPs makes the database a query.VRPSource.
func (d *database) VRPs(ctx context.Context) (*rpki.Table, error) {
	return d.vrps.Read(ctx, d.env.Kafka, d.env.Telemetry)
}
