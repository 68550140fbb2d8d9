package stage

import (
	"time"

	"context"
	"errors"
	"slices"

	"github.com/weirflow/weir/internal/status"
)

// Serve runs a process: the HTTP listener, then each stage in turn, until ctx
// ends or one of them fails. Stages stop in reverse order, each after the one
// behind it has drained, so list first those that others depend on.
func (e *Env) Serve(ctx context.Context, stages ...Starter) error {
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	started, began := e.Ready.Hold(startUp), time.Now()
	e.Status.Add(func(r *status.Report) { e.reportSlowStart(r, began) })

	var stops []func() error
	var err error
	for _, start := range slices.Concat([]Starter{startCertificate, startHTTP}, stages) {
		var runner Runner
		if runner, err = start(ctx, e); err != nil {
			if ctx.Err() != nil { // interrupted, or an earlier stage has failed
				err = nil
			}
			fail()
			break
		}
		if runner != nil {
			stops = append(stops, launch(ctx, runner, fail))
		}
	}
	if ctx.Err() == nil {
		e.Sockets.CloseUnused()
		started()
	}
	<-ctx.Done()
	e.Ready.Hold("shutdown")
	for _, stop := range slices.Backward(stops) {
		err = errors.Join(err, stop())
	}
	return err
}

const (
	startUp   = "start-up" // what a process waits for until all its stages have started
	slowStart = 15 * time.Second
)

func (e *Env) isStarting() bool { return slices.Contains(e.Ready.Waiting(), startUp) }

// reportSlowStart explains why nothing is stored yet, as while the embedded ClickHouse is downloaded.
func (e *Env) reportSlowStart(r *status.Report, began time.Time) {
	if e.Runs.Broker && e.isStarting() && r.Time.Sub(began) > slowStart {
		r.AddProblem("process "+e.Node, "It is still starting, so it stores no flows yet.",
			"Wait for it. Its log says what it is doing; a first start downloads ClickHouse.")
	}
}

// launch runs r until the returned function is called, which gives r's result.
// If r returns before that, it calls ended.
func launch(ctx context.Context, r Runner, ended func()) (stop func() error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	result := make(chan error, 1)
	go func() {
		result <- r.Run(ctx)
		ended()
	}()
	return func() error {
		cancel()
		if err := <-result; !errors.Is(err, context.Canceled) {
			return err
		}
		return nil
	}
}

func startHTTP(ctx context.Context, e *Env) (Runner, error) {
	address := e.Config.HTTP.Listen
	if address == "" {
		return nil, nil
	}
	l, err := e.Sockets.ListenTCP(ctx, address)
	if err != nil {
		return nil, ListenError("http.listen", address, err)
	}
	return RunFunc(func(ctx context.Context) error { return e.serveHTTP(ctx, l) }), nil
}
