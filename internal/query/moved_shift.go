package query

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// minShare is the least share of a destination's traffic that counts as a move.
const minShare = 0.05

// sureErrors is how many standard errors a way's share must change by to be
// more than chance. Where load is shared, a few flows fall differently each time.
const sureErrors = 4

// wayTraffic is what one way of a destination carried in the two periods.
type wayTraffic struct {
	Way
	exit                   string
	loser, gainer          string // the prefixes that lost and gained most
	was, now               float64
	wasSquares, nowSquares float64 // the sums of its flows' squared rates
	seen                   time.Time
}

func (w Way) sameExporter(other Way) bool { return w.Site == other.Site && w.Address == other.Address }

func (w wayTraffic) fell() bool  { return w.now < w.was*(1-minShare) }
func (w wayTraffic) fresh() bool { return w.was == 0 }

// total adds up a destination's ways.
func total(ways []wayTraffic) (all wayTraffic) {
	for _, w := range ways {
		all.was, all.now = all.was+w.was, all.now+w.now
		all.wasSquares, all.nowSquares = all.wasSquares+w.wasSquares, all.nowSquares+w.nowSquares
	}
	return all
}

// gain is the change in a way's share of the whole.
func (w wayTraffic) gain(all wayTraffic) float64 { return w.now/all.now - w.was/all.was }

// beyondChance reports whether a way's share changed by more than sampling explains.
func (w wayTraffic) beyondChance(all wayTraffic) bool {
	share := (w.now/all.now + w.was/all.was) / 2
	scatter := all.wasSquares/(all.was*all.was) + all.nowSquares/(all.now*all.now) // 1/n for n equal flows, in each period
	return math.Pow(w.gain(all)/sureErrors, 2) > share*(1-share)*scatter
}

// judge finds the move among a destination's ways, if there may be one.
//
// A share also changes when unrelated traffic grows or shrinks beside it: that of
// another router, or of another prefix of the AS. So a way has lost traffic only
// if its rate fell too, or its router began to use a new way.
func judge(ways []wayTraffic) (m Move, found bool) {
	all := total(ways)
	m.Before, m.After = all.was, all.now
	lost := func(w wayTraffic) bool { return w.gain(all) < 0 && w.fell() }
	if !slices.ContainsFunc(ways, lost) {
		ways = besideFreshWay(ways)
		all, lost = total(ways), func(w wayTraffic) bool { return w.gain(all) < 0 }
	}
	losers := only(ways, lost)
	gainers := only(ways, func(w wayTraffic) bool { return w.gain(all) > 0 && w.now > w.was })
	if len(losers) == 0 || len(gainers) == 0 {
		return m, false
	}
	old := slices.MinFunc(losers, func(a, b wayTraffic) int { return cmp.Compare(a.gain(all), b.gain(all)) })
	nearby := narrow(gainers, func(w wayTraffic) bool {
		return w.sameExporter(old.Way) && (w.fresh() || w.now-w.was >= (old.was-old.now)/2)
	})
	taker := slices.MaxFunc(nearby, func(a, b wayTraffic) int { return cmp.Compare(a.gain(all), b.gain(all)) })
	m.Old, m.New, m.seen = old.Way, taker.Way, taker.seen
	m.Old.Prefix, m.New.Prefix = old.loser, taker.gainer

	losses, gains := total(losers), total(gainers)
	fall, rise := losses.was-losses.now, gains.now-gains.was
	m.Moved = -losses.gain(all) * min(all.was, all.now)
	if slices.ContainsFunc(ways, func(w wayTraffic) bool { return !w.sameExporter(old.Way) }) {
		m.Moved = min(m.Moved, fall, rise) // each router's traffic has a trend of its own
	}
	emptied, local := old.now <= old.was/10, taker.sameExporter(old.Way)
	balanced := rise >= fall/2 && (taker.now-taker.was <= 2*fall || emptied) || emptied && local && taker.fresh()
	onlyPath := local && taker.exit == old.exit && max(old.source, taker.source) >= borrowedRoute // only a route change can do that
	m.evident = old.fell() && balanced && !onlyPath && old.beyondChance(all)
	return m, m.Moved >= minShare*min(m.Before, m.After)
}

// besideFreshWay returns the ways of the exporter with the busiest way that is
// new, among the exporters that had traffic before.
func besideFreshWay(ways []wayTraffic) []wayTraffic {
	var best wayTraffic
	for _, w := range ways {
		if w.fresh() && w.now > best.now && slices.ContainsFunc(ways, func(o wayTraffic) bool { return o.sameExporter(w.Way) && !o.fresh() }) {
			best = w
		}
	}
	return only(ways, func(w wayTraffic) bool { return best.now > 0 && w.sameExporter(best.Way) })
}
