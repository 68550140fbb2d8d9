package detect

import (
	"context"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/pipelines/internal/detection"
)

// sameWithin is how far apart two findings on one target may lie, and still be one attack.
const sameWithin = 5 * time.Second

// finding is an attack's record, and the engine that it is from.
type finding struct {
	*attack.Attack
	by *detection.Engine
}

func findings(by *detection.Engine, attacks []*attack.Attack) (found []finding) {
	for _, a := range attacks {
		found = append(found, finding{a, by})
	}
	return found
}

// publish stores attacks. Flows that are read twice, after a restart or from a file,
// show an attack again, and that only adds to its record.
func (w *watch) publish(ctx context.Context, found []finding) error {
	if len(found) == 0 {
		return nil
	}
	changes := map[string]*attack.Attack{}
	stored := func(id string) *attack.Attack {
		if a := changes[id]; a != nil {
			return a
		}
		return w.log.Attacks()[id]
	}
	for _, f := range found {
		old := stored(f.ID)
		if w.writers[f.ID] != f.by {
			if known := w.findDuplicate(f, old); known != nil {
				w.amend(stored(known.ID), f, changes)
				continue
			}
			old = nil
		}
		if f.by != w.engine {
			restamp(f.Attack, old)
		}
		if changes[f.ID], w.writers[f.ID] = f.Attack, f.by; f.State == attack.Ended {
			delete(w.writers, f.ID)
		}
	}
	var attacks []*attack.Attack
	var logged []int
	for id, a := range changes {
		attacks, logged = append(attacks, a), append(logged, 0)
		if old := w.log.Attacks()[id]; old != nil {
			logged[len(logged)-1] = min(len(old.Events), len(a.Events))
		}
	}
	if err := w.log.Save(ctx, attacks...); err != nil {
		return err
	}
	for i, a := range attacks {
		for _, event := range a.Events[logged[i]:] {
			w.logEvent(a, event)
		}
	}
	return nil
}

// findDuplicate returns the stored attack that a new finding is part of, or nil.
func (w *watch) findDuplicate(f finding, sameID *attack.Attack) *attack.Attack {
	if sameID != nil || f.Live {
		return sameID
	}
	for id, a := range w.log.Attacks() {
		if w.writers[id] == f.by || a.Direction != f.Direction || a.EndReason == attack.EndMerged || !a.Target.Overlaps(f.Target.Prefix) {
			continue
		}
		// Only an attack with as wide a target can hold all of it.
		holds := a.Target.Bits() <= f.Target.Bits() && !f.Seen.Add(sameWithin).Before(a.Start)
		if holds && (!a.Seen.Add(sameWithin).Before(f.Start) || a.State == attack.Active && w.writers[id] == w.engine && f.Start.Sub(a.Seen) < time.Minute) {
			return a
		}
	}
	return nil
}

// amend adds a finding's times and peak to the attack that it is part of.
func (w *watch) amend(known *attack.Attack, f finding, changes map[string]*attack.Attack) {
	if known.State == attack.Active {
		w.engine.Amend(known.ID, f.Attack)
		return
	}
	if known.Target != f.Target || !f.Seen.After(known.Seen) && !f.Start.Before(known.Start) {
		return
	}
	a := *known
	a.Start = slices.MinFunc([]time.Time{a.Start, f.Start}, time.Time.Compare)
	a.Seen = slices.MaxFunc([]time.Time{a.Seen, f.Seen}, time.Time.Compare)
	a.End, a.Updated, a.PeakPPS, a.PeakBPS = a.Seen, time.Now().UTC(), max(a.PeakPPS, f.PeakPPS), max(a.PeakBPS, f.PeakBPS)
	changes[a.ID] = &a
}

// restamp puts the real time where an engine in the past has put its own.
func restamp(a, old *attack.Attack) {
	a.Updated, a.Events = time.Now().UTC(), slices.Clone(a.Events)
	for i := range a.Events {
		if a.Events[i].At = a.Updated; old != nil && i < len(old.Events) {
			a.Events[i].At = old.Events[i].At
		}
	}
	a.Detected = a.Events[0].At
}

func (w *watch) logEvent(a *attack.Attack, event attack.Event) {
	log := w.env.Log.With("id", a.ID, "target", a.Target, "direction", a.Direction, "kind", a.Kind, "pps", int64(event.PPS), "bps", int64(event.BPS))
	switch event.Type {
	case attack.EventStart:
		w.metrics.started.WithLabelValues(string(a.Direction), string(a.Kind)).Inc()
		log.Warn("an attack has started", "start", a.Start, "late", a.Late)
	case attack.EventEscalation:
		log.Warn("an attack has escalated")
	case attack.EventEnd:
		log.Info("an attack has ended", "reason", a.EndReason)
	}
}
