package stage

import (
	"context"
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/config"
)

func TestServe(t *testing.T) {
	broken := errors.New("broken")
	for _, tc := range []struct {
		name string
		last func(interrupt func()) (Runner, error)
		want error
	}{
		{"an interrupt", func(interrupt func()) (Runner, error) { interrupt(); return nil, nil }, nil},
		{"an interrupt during a start", func(interrupt func()) (Runner, error) { interrupt(); return nil, context.Canceled }, nil},
		{"a stage that cannot start", func(func()) (Runner, error) { return nil, broken }, broken},
		{"a stage that fails", func(func()) (Runner, error) {
			return RunFunc(func(context.Context) error { return broken }), nil
		}, broken},
	} {
		t.Run(tc.name+" stops the stages in reverse", func(t *testing.T) {
			conf := config.Default()
			conf.HTTP.Listen = ""
			env := NewEnv("test", config.NewLive(config.Source{}, conf), io.Discard)
			var stopped []string
			named := func(name string) Starter {
				return func(context.Context, *Env) (Runner, error) {
					return RunFunc(func(ctx context.Context) error {
						<-ctx.Done()
						stopped = append(stopped, name)
						return ctx.Err()
					}), nil
				}
			}
			ctx, interrupt := context.WithCancel(t.Context())
			defer interrupt()
			err := env.Serve(ctx, named("engine"), named("worker"), func(context.Context, *Env) (Runner, error) { return tc.last(interrupt) })
			if !errors.Is(err, tc.want) || !slices.Equal(stopped, []string{"worker", "engine"}) {
				t.Errorf("error %v, want %v; stopped %v", err, tc.want, stopped)
			}
			if len(env.Ready.Waiting()) == 0 {
				t.Error("a stopped process is ready")
			}
		})
	}
}
