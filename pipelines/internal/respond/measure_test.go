package respond

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/attacklog"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/respond/mitigate"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

func TestFailedMeasurementOfNormalTrafficIsRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		queries := 0
		down := func(context.Context) (*query.Engine, error) {
			if queries++; queries == 3 {
				stop()
			}
			return nil, errors.New("connection refused")
		}
		rules := []mitigation.Rule{{ID: "r", State: mitigation.Pending, Created: time.Now()}}
		rules[0].Target.Prefix = netip.MustParsePrefix("192.0.2.0/24")
		a := &active{
			Responder: &Responder{Telemetry: telemetry.New(slog.New(slog.DiscardHandler)), engine: down},
			attacks:   attacklog.NewReader(statelog.Topic{}),
			machine:   mitigate.New(&config.Mitigation{}, nil, rules, time.Now()),
		}
		if a.fillNormalShares(ctx); queries != 3 {
			t.Errorf("it gave up after %d failed queries", queries)
		}
	})
}
