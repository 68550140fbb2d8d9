package console

import (
	"context"

	"github.com/weirflow/weir/console/internal/api"
	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
)

// noAttacks serves a console that has no detector to ask.
type noAttacks struct{}

func (noAttacks) State(context.Context) (*attackview.State, error) { return &attackview.State{}, nil }

func (noAttacks) Ask(context.Context, mitigation.Request) (*attackview.Rules, error) {
	return nil, errNotOffered
}

func (c *Config) attacks() api.Attacks {
	if c.Attacks == nil {
		return noAttacks{}
	}
	return c.Attacks.(api.Attacks)
}
