package detect

import (
	"context"
	"net/netip"

	"github.com/weirflow/weir/pipelines/internal/attacklog"
	"github.com/weirflow/weir/pipelines/internal/respond"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// term is one process's time as the active detector.
type term struct {
	// Attacks has all that is stored, those of earlier terms too. A change shows
	// here only once Kafka has it.
	Attacks *attacklog.Reader
	// Protects reports whether all of a prefix is protected now.
	Protects func(netip.Prefix) bool
	// Confirm asks Kafka whether this process is still the active detector.
	Confirm func(context.Context) error
}

// responder acts on attacks for one term, and returns soon after ctx ends. After
// an error, it is started again.
type responder func(ctx context.Context, t term) error

// newResponders is called once in a process, at its start.
func newResponders(_ context.Context, env *stage.Env) ([]responder, error) {
	db := &database{env: env}
	r, err := respond.New(env.Live, env.Telemetry, env.Kafka, db.open)
	return []responder{func(ctx context.Context, t term) error {
		defer db.close()
		return r.Run(ctx, respond.Term(t))
	}}, err
}
