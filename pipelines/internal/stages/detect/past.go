package detect

import (
	"slices"
	"time"

	"github.com/weirflow/weir/pipelines/internal/detection"
	"github.com/weirflow/weir/schemas"
)

const (
	maxPastEngines = 3
	pastSeries     = detection.DefaultSeries / 5
	pastIdle       = 5 * time.Second // an engine that gets no flows for this long is finished
	pastTick       = 250 * time.Millisecond

	// Old flows wait this long, or until they are this many, to be put in order.
	sortWait  = 2 * time.Second
	sortFlows = 50_000
)

// past finds attacks in old flows: those of a backlog, an import, or a site whose
// link is back. Each run of them has an engine whose clock follows their times.
type past struct {
	*detector
	memory  func() detection.Memory
	engines []*pastEngine
	found   []finding

	waiting      []oldDatagram
	waitingFlows int
	waitingSince time.Time
}

type oldDatagram struct {
	at       time.Time
	imported bool
	flows    []schemas.Flow
}

type pastEngine struct {
	*detection.Engine
	imported      bool
	clock, ticked time.Time
	used          time.Time // by the real clock
}

// addUnsorted is for a reader of several partitions, in which minutes of one come before the next.
func (p *past) addUnsorted(d *schemas.Datagram, flows []schemas.Flow, now time.Time) {
	if len(p.waiting) == 0 {
		p.waitingSince = now
	}
	p.waiting = append(p.waiting, oldDatagram{d.Time.Time(), d.Imported(), slices.Clone(flows)})
	if p.waitingFlows += len(flows); p.waitingFlows > sortFlows {
		p.release(sortFlows*3/4, now)
		p.waitingSince = now
	}
}

// release adds the oldest waiting flows, until at most left remain.
func (p *past) release(left int, now time.Time) {
	slices.SortStableFunc(p.waiting, func(a, b oldDatagram) int { return a.at.Compare(b.at) })
	n := 0
	for ; p.waitingFlows > left; n++ {
		p.add(p.waiting[n], now)
		p.waitingFlows -= len(p.waiting[n].flows)
	}
	p.waiting = slices.Delete(p.waiting, 0, n)
}

func (p *past) add(d oldDatagram, now time.Time) {
	at, e := d.at, p.engineFor(d.at, d.imported)
	for e.used = now; at.Sub(e.ticked) >= pastTick; {
		if e.ticked = e.ticked.Add(min(at.Sub(e.ticked), time.Second)); !e.Busy() {
			e.ticked = at
		}
		p.found = append(p.found, findings(e.Engine, e.Tick(e.ticked, false))...)
	}
	if at.After(e.clock) {
		e.clock = at
		e.Advance(at)
	}
	e.Add(d.flows)
}

// engineFor returns the engine whose clock is nearest to a time, and not too far past it.
func (p *past) engineFor(at time.Time, imported bool) *pastEngine {
	var best *pastEngine
	for _, e := range p.engines {
		if e.imported == imported && e.clock.Sub(at) <= liveFor && (best == nil || e.clock.After(best.clock)) {
			best = e
		}
	}
	if best != nil {
		return best
	}
	if len(p.engines) == maxPastEngines {
		oldest := slices.MinFunc(p.engines, func(a, b *pastEngine) int { return a.used.Compare(b.used) })
		p.end(func(e *pastEngine) bool { return e == oldest })
	}
	best = &pastEngine{Engine: p.newEngine(p.plan.Load(), pastSeries, imported, at), imported: imported, clock: at, ticked: at}
	memory := p.memory()
	if imported { // its routers may be busy with anything
		memory.Exporters = nil
	}
	best.Recall(memory)
	p.engines = append(p.engines, best)
	return best
}

func (p *past) end(which func(*pastEngine) bool) {
	p.engines = slices.DeleteFunc(p.engines, func(e *pastEngine) bool {
		if !which(e) {
			return false
		}
		p.found = append(p.found, findings(e.Engine, e.Finish())...)
		return true
	})
}

// take returns what has been found since the last call.
func (p *past) take(now time.Time) (found []finding) {
	if now.Sub(p.waitingSince) >= sortWait {
		p.release(0, now)
	}
	p.end(func(e *pastEngine) bool { return now.Sub(e.used) > pastIdle })
	found, p.found = p.found, nil
	return found
}

// finish returns all that is left.
func (p *past) finish() []finding {
	p.release(0, time.Now())
	p.end(func(*pastEngine) bool { return true })
	return p.take(time.Now())
}
