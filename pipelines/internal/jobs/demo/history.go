package demo

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const historyLength = 24 * time.Hour

// historyTopic stands where a Kafka topic's id would, so that the history's
// rows are never taken for those of a live range.
var historyTopic = [16]byte{'d', 'e', 'm', 'o'}

// history is the day before the routers connect. Collectors stamp flows with
// the present, so it goes straight to ClickHouse.
type history struct {
	*Network
	site       string
	start, end time.Time
	routes     map[*Link]map[netip.Prefix]*schemas.RouteUpdate // for the prefixes that have traffic
	// outages holds, by AS, when its direct link had no routes and its traffic took transit.
	outages map[uint32]outage
}

type outage struct{ from, to time.Time }

// StartHistory is the stage that stores a day of past traffic and routes. List
// it before the routers. It works in the background, the newest hours first.
func (n *Network) StartHistory(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	end := time.Now()
	return StoreStage(func(ctx context.Context, env *stage.Env, store *clickhouse.Store) error {
		if err := n.newHistory(env.Config.Site, end).save(ctx, store); err != nil {
			return fmt.Errorf("storing the demo's history: %w", err)
		}
		return nil
	})(ctx, env)
}

// StoreStage makes a stage of some work with ClickHouse. The demo runs on after it has returned nil.
func StoreStage(work func(context.Context, *stage.Env, *clickhouse.Store) error) stage.Starter {
	return func(ctx context.Context, env *stage.Env) (stage.Runner, error) {
		store, err := clickhouse.Open(ctx, env.Config, env.Telemetry)
		return stage.RunFunc(func(ctx context.Context) error {
			defer store.Close()
			if err := work(ctx, env, store); err != nil && ctx.Err() == nil {
				return err
			}
			<-ctx.Done()
			return nil
		}), err
	}
}

func (n *Network) newHistory(site string, end time.Time) *history {
	end = end.Truncate(time.Second)
	minute := end.Truncate(time.Minute)
	h := &history{Network: n, site: site, start: minute.Add(-historyLength), end: end, routes: map[*Link]map[netip.Prefix]*schemas.RouteUpdate{}}
	h.outages = map[uint32]outage{
		routegen.Popular[0].AS:          {minute.Add(-52 * time.Minute), minute.Add(-14 * time.Minute)}, // a private peer's outage
		routegen.Popular[len(sites)].AS: {h.start, minute.Add(-35 * time.Minute)},                       // a new peer at an exchange
	}
	used := map[netip.Prefix]bool{}
	for _, r := range slices.Concat(n.Remotes, n.attached()) {
		used[r.Prefix] = true
	}
	for _, r := range n.Routers {
		for _, l := range r.Links {
			h.routes[l] = map[netip.Prefix]*schemas.RouteUpdate{}
			for u := range n.Updates(l) {
				for _, route := range u.Routes {
					if used[route.Prefix] && u.Action == schemas.Announce {
						one := *u
						one.Routes, h.routes[l][route.Prefix] = []schemas.NLRI{route}, &one
					}
				}
			}
		}
	}
	return h
}

func (h *history) save(ctx context.Context, store *clickhouse.Store) error {
	if err := h.saveRoutes(ctx, store); err != nil {
		return err
	}
	past, counted, batch := newPastTraffic(h), newPastCounters(h), store.NewBatch()
	const perInsert = 2 * time.Hour
	for offset, to := int64(0), h.end; to.After(h.start); offset++ {
		from := to.Add(-perInsert).Truncate(time.Hour)
		batch.Reset()
		for t := from; t.Before(to); t = t.Add(time.Minute) {
			if !t.Before(h.start) {
				batch.Append(counted.count(t, past.minute(t, offset)))
			}
		}
		if err := store.Insert(ctx, batch, clickhouse.Range{TopicID: historyTopic, From: offset, To: offset + 1}); err != nil {
			return err
		}
		if err := counted.save(ctx, store); err != nil {
			return err
		}
		to = from
	}
	return nil
}

// saveRoutes stores a BMP session for each router, which ends as the live one begins.
func (h *history) saveRoutes(ctx context.Context, store *clickhouse.Store) error {
	batch := store.NewRouteBatch()
	var sessions []clickhouse.SessionEvent
	opened := h.start.Add(-time.Hour) // so that the first tables lie outside a day's graph
	for _, r := range h.Routers {
		id := schemas.RouterID{Site: h.site, Addr: r.Addr}
		add := func(at time.Time, u schemas.RouteUpdate) {
			u.Time = schemas.At(at)
			batch.Append(id, &u, 0, 0)
		}
		sessions = append(sessions, clickhouse.SessionEvent{
			Time: schemas.At(h.end), Opened: schemas.At(opened), Router: id, Name: r.Name, Event: clickhouse.SessionClosed,
		})
		for _, l := range r.Links {
			away, absent := h.outages[l.AS]
			for _, prefix := range slices.SortedFunc(maps.Keys(h.routes[l]), netip.Prefix.Compare) {
				announcement := *h.routes[l][prefix]
				if !absent || away.from.After(h.start) {
					add(opened, announcement)
				}
				if absent && away.from.After(h.start) {
					add(away.from, *l.update(schemas.Withdraw, prefix))
				}
				if absent {
					add(away.to, announcement)
				}
			}
		}
	}
	if err := store.SaveSessions(ctx, 0, sessions); err != nil {
		return err
	}
	return store.Insert(ctx, batch, clickhouse.Range{TopicID: historyTopic, To: 1})
}

// links returns the links that a remote's traffic used at a time.
func (h *history) links(r *Remote, at time.Time) []*Link {
	if away, ok := h.outages[r.AS]; ok && !at.Before(away.from) && at.Before(away.to) {
		return h.transits
	}
	return r.Links
}
