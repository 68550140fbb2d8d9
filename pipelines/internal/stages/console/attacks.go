package console

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/whatif"
	"github.com/weirflow/weir/pipelines/internal/respond"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/statusreport"
)

// attacks answers from Kafka, or says at once that Kafka is down.
type attacks struct {
	env    *stage.Env
	kafka  *kgo.Client
	client *respond.Client
}

func newAttacks(env *stage.Env) (*attacks, error) {
	client, err := env.Kafka.NewLazyClient()
	return &attacks{env, client, respond.NewClient(env.Kafka, client, env.Log)}, err
}

func (a *attacks) reach(ctx context.Context) error {
	if down := statusreport.PingKafka(ctx, a.env.Kafka, a.env.Config); len(down) > 0 {
		return &status.DownError{Problem: down[0]}
	}
	return nil
}

func (a *attacks) State(ctx context.Context) (*attackview.State, error) {
	if err := a.reach(ctx); err != nil {
		return nil, err
	}
	return a.client.State(ctx)
}

func (a *attacks) Ask(ctx context.Context, q mitigation.Request) (*attackview.Rules, error) {
	if err := a.reach(ctx); err != nil {
		return nil, err
	}
	return a.client.Ask(ctx, q)
}

// withAttacks is all that `weir console` asks: ClickHouse, and Kafka for the attacks.
type withAttacks struct {
	*database
	*attacks
}

// The console finds these by type assertion, and would quietly do without one.
var _ interface {
	savedview.Store
	query.VRPSource
	whatif.RouteReader
} = withAttacks{}

func (w withAttacks) Run(ctx context.Context) error {
	defer w.kafka.Close()
	return w.database.Run(ctx)
}
