package api

import (
	"context"
	"errors"
)

// maxWaiting is how many requests may queue. A page makes up to ten at once.
const maxWaiting = 64

var errBusy = errors.New("too many queries are running; try again in a moment, or raise console.max_queries")

// Gate bounds the queries that run at once, those that wait, and the exports under way.
type Gate struct {
	admitted, running, exporting chan struct{}
}

// NewGate returns a gate that lets n queries run at once.
func NewGate(n int) *Gate {
	return &Gate{make(chan struct{}, n+maxWaiting), make(chan struct{}, n), make(chan struct{}, n)}
}

func (g *Gate) enter(ctx context.Context) (leave func(), err error) {
	select {
	case g.admitted <- struct{}{}:
	default:
		return nil, errBusy
	}
	select {
	case g.running <- struct{}{}:
		return func() { <-g.running; <-g.admitted }, nil
	case <-ctx.Done():
		<-g.admitted
		return nil, errBusy
	}
}
