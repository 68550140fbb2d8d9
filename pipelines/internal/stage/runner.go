package stage

import "context"

// Runner is a started stage. Its constructor has bound its ports and reached
// its servers, so a mistake there fails at once, with one line. Run works until
// ctx ends, drains, and returns nil; an error stops the whole process.
type Runner interface {
	Run(ctx context.Context) error
}

// RunFunc makes a function a Runner.
type RunFunc func(ctx context.Context) error

// Run calls f.
func (f RunFunc) Run(ctx context.Context) error { return f(ctx) }

// Starter is a stage's constructor. It returns no Runner if the settings turn
// the stage off. Its ctx ends before the stages drain, so keep nothing tied to it.
type Starter func(ctx context.Context, env *Env) (Runner, error)
