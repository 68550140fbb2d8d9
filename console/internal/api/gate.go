package api

import (
	"context"
	"errors"
)

// How many requests may queue, in all and for one tenant. A page makes up to ten at once.
const (
	maxWaiting       = 64
	maxTenantWaiting = 32
)

var errBusy = errors.New("too many queries are running; try again in a moment, or raise console.max_queries")

// Gate bounds the queries that run at once, those that wait, and the exports under way.
type Gate struct {
	admitted, running, exporting chan struct{}
	shared                       chan struct{} // for a tenant, the places that all tenants run in
}

// NewGate returns a gate that lets n queries run at once.
func NewGate(n int) *Gate {
	return &Gate{admitted: make(chan struct{}, n+maxWaiting), running: make(chan struct{}, n), exporting: make(chan struct{}, n)}
}

// share returns a gate that takes one of g's places at a time. Those who wait for a
// place get it in order, so many requests at one such gate delay another by one query.
func (g *Gate) share() *Gate {
	return &Gate{make(chan struct{}, maxTenantWaiting), make(chan struct{}, 1), make(chan struct{}, 1), g.running}
}

func (g *Gate) enter(ctx context.Context) (leave func(), err error) {
	select {
	case g.admitted <- struct{}{}:
	default:
		return nil, errBusy
	}
	held := []chan struct{}{g.admitted}
	leave = func() {
		for _, places := range held {
			<-places
		}
	}
	for _, places := range []chan struct{}{g.running, g.shared} {
		if places == nil {
			continue
		}
		select {
		case places <- struct{}{}:
			held = append(held, places)
		case <-ctx.Done():
			leave()
			return nil, errBusy
		}
	}
	return leave, nil
}
