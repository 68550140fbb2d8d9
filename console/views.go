package console

import (
	"context"

	"github.com/weirflow/weir/internal/savedview"
)

// noViews serves a console that has nowhere to save views.
type noViews struct{}

func (noViews) SavedViews(context.Context, string) ([]savedview.Row, error) { return nil, nil }

func (noViews) SaveView(context.Context, string, func([]savedview.Row) (savedview.Row, error)) error {
	return errNotOffered
}

func (c *Config) views() *savedview.Library {
	if c.Views == nil {
		return &savedview.Library{Store: noViews{}, Declared: func(string) []savedview.Content { return nil }}
	}
	return c.Views.(*savedview.Library)
}
