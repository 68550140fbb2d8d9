package query

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// table is the raw table or a rollup.
type table struct {
	name   string
	grain  int64 // seconds in a row's bucket; 1 for the raw table
	oldest int64 // rows before this may have expired
}

// tables lists tables, the coarsest first and the raw one last.
type tables []table

func (e *Engine) tables(now int64) tables {
	var all tables
	for _, t := range slices.Backward(append([]schemas.Table{{Name: schemas.TableFlows, Bucket: time.Second}}, schemas.Rollups()...)) {
		all = append(all, table{t.Name, int64(t.Bucket.Seconds()), e.Oldest(t.Name, unix(now)).Unix()})
	}
	return all
}

func (ts tables) rawOnly() tables { return ts[len(ts)-1:] }

// oldest is the time before which no table has rows.
func (ts tables) oldest() int64 {
	return slices.MinFunc(ts, func(a, b table) int { return cmp.Compare(a.oldest, b.oldest) }).oldest
}

// complete reports whether t has all that any table has, from a time on.
func (ts tables) complete(t table, from int64) bool { return t.oldest <= max(from, ts.oldest()) }

// grain is the finest resolution that is left at a time.
func (ts tables) grain(at int64) int64 {
	var finest int64
	for _, t := range ts {
		if ts.complete(t, at) {
			finest = t.grain
		}
	}
	return finest
}

// widen moves a period's ends outwards to where the tables can cut.
func (ts tables) widen(p Period) Period {
	return Period{floor(p.From, ts.grain(p.From)), ceil(p.To, ts.grain(p.To))}
}

// piece is a period to be read from one table.
type piece struct {
	table
	Period
}

// cover splits a widened period so that each part is read from the coarsest
// table that is exact for it. A rollup serves the whole buckets of its own that
// lie inside the period, if they don't straddle buckets of the step. What is
// left at either end goes to the finer tables. A step of 0 means no buckets.
func (ts tables) cover(p Period, step int64) []piece {
	if p.From >= p.To {
		return nil
	}
	t, finer := ts[0], ts[1:]
	if len(finer) == 0 {
		return []piece{{t, p}}
	}
	inner := Period{ceil(p.From, t.grain), floor(p.To, t.grain)}
	if step%t.grain != 0 || inner.From >= inner.To || !ts.complete(t, inner.From) {
		return finer.cover(p, step)
	}
	return slices.Concat(finer.cover(Period{p.From, inner.From}, step), []piece{{t, inner}}, finer.cover(Period{inner.To, p.To}, step))
}

// coverFinely is cover, but reads some hours, given in order, from the finest rollup that is left.
func (ts tables) coverFinely(p Period, step int64, hours []uint32) (pieces []piece) {
	for _, h := range hours {
		fine := Period{max(int64(h), p.From), min(int64(h)+hour, p.To)}
		if fine.From < fine.To {
			pieces = slices.Concat(pieces, ts.cover(Period{p.From, fine.From}, step), ts.cover(fine, gcd(step, max(ts.grain(fine.From), minute))))
			p.From = fine.To
		}
	}
	return append(pieces, ts.cover(p, step)...)
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// autoStep picks buckets that give a graph some hundreds of points, and that a
// rollup can serve unless the period is short.
func autoStep(p Period, grain int64) int64 {
	for _, s := range []struct{ step, upTo int64 }{
		{1, 2 * minute}, {10, 20 * minute}, {minute, 12 * hour}, {5 * minute, 3 * day}, {hour, 35 * day}, {6 * hour, 180 * day},
	} {
		if p.seconds() < s.upTo+min(s.step, minute) && s.step%grain == 0 {
			return s.step
		}
	}
	return day
}
