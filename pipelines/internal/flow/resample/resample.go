// Package resample holds an exporter's flows to a rate, by sampling them again.
//
// Each exporter has a leaky bucket that holds a second of its limit. While that
// overflows, there is a threshold in bytes. A flow that is 1/k of the threshold is kept
// one time in k, with k times its sampling rate, and a larger flow is always kept. That
// is threshold sampling, which gives byte totals the least variance for the flows kept.
//
// The flows' chances are laid end to end, and one point is drawn in each unit of that
// line. So every sum is unbiased, a pattern in the order of flows cannot bias it, and an
// exporter's total is far closer than if each flow were drawn by itself.
//
// What is kept depends only on the flows, their receive times and the limits. The
// arithmetic is in integers or in single IEEE operations, so all processors agree.
package resample

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/splitmix"
	"github.com/weirflow/weir/schemas"
)

const (
	one = 1 << 32 // a chance of 1, and one flow in a bucket

	// The threshold doubles with each quarter of a second that the bucket overflows by.
	doublingsPerSecond = 4
	maxOverflow        = 10 // seconds, after which it has doubled past any flow's size
	maxFactor          = 1 << 24
	// packetWeight is what each packet adds to a flow's size, so that packets are estimated well too.
	packetWeight = 64
	// typicalOf is about how many of the latest flows give the typical size.
	typicalOf = 256
	// maxRewind is how far times may go back before a collector's clock is taken to have been set.
	maxRewind = time.Minute
	// maxLimit keeps a bucket's level within 63 bits.
	maxLimit = 1 << 26

	// MaxBuckets bounds the exporters that are followed. Past it, those that have been silent longest start afresh.
	MaxBuckets = 1 << 14
)

// Bucket is all that is remembered of an exporter. It is stored in checkpoints, so its fields are fixed.
type Bucket struct {
	Key     Key
	Time    schemas.Timestamp // of the latest flow
	Level   uint64            // flows, in units of one
	Typical int64             // the mean log2 of the latest flows' sizes
	Flows   uint32            // that Typical rests on
	Stratum uint64            // the unit of the line that has been reached
	Within  uint32            // and how far into it
}

// Key names an exporter.
type Key struct {
	Site [16]byte // a hash
	Addr [16]byte
}

// Outcome is what became of some flows.
type Outcome struct {
	Removed   uint64
	Threshold uint64 // the highest that a flow was sampled by, in scaled bytes; 0 if none was
}

// Limiter takes the flows of one partition, in order.
type Limiter struct {
	limitOf func(schemas.ExporterID) uint32
	buckets map[Key]*Bucket
	known   map[schemas.ExporterID]limited
}

type limited struct {
	key   Key
	limit uint64
}

// SetLimits says how to find an exporter's limit, in flows a second. A limit of 0 is none, and nil gives none to all.
func (l *Limiter) SetLimits(limitOf func(schemas.ExporterID) uint32) {
	if l.limitOf, l.known = limitOf, nil; limitOf == nil {
		l.buckets = nil
	}
}

// On reports whether any exporter may have a limit.
func (l *Limiter) On() bool { return l.limitOf != nil }

// Apply moves the flows that are kept to the front, corrects their sampling rates, and returns them.
// Imported flows are all kept, and count towards no limit.
func (l *Limiter) Apply(flows []schemas.Flow) (kept []schemas.Flow, o Outcome) {
	var from schemas.ExporterID
	var b *Bucket
	var limit uint64
	n := 0
	for i := range flows {
		f := &flows[i]
		if id := (schemas.ExporterID{Site: f.Site, Addr: f.Exporter}); !f.Imported && id != from {
			from = id
			b, limit = l.bucket(id)
		}
		if b != nil && !f.Imported && !b.keep(f, limit, &o) {
			o.Removed++
			continue
		}
		if n != i {
			flows[n] = *f
		}
		n++
	}
	return flows[:n], o
}

// bucket returns nil for an exporter with no limit.
func (l *Limiter) bucket(id schemas.ExporterID) (*Bucket, uint64) {
	x, known := l.known[id]
	if !known {
		if l.known == nil || len(l.known) >= MaxBuckets {
			l.known = map[schemas.ExporterID]limited{}
		}
		site := sha256.Sum256([]byte(id.Site))
		x = limited{Key{[16]byte(site[:]), id.Addr.As16()}, min(uint64(l.limitOf(id)), maxLimit)}
		l.known[id] = x
	}
	if x.limit == 0 {
		return nil, 0
	}
	if l.buckets[x.key] == nil {
		if l.buckets == nil || len(l.buckets) >= MaxBuckets {
			l.Restore(l.Buckets()[len(l.buckets)/2:])
		}
		l.buckets[x.key] = &Bucket{Key: x.key}
	}
	return l.buckets[x.key], x.limit
}

// Buckets lists the buckets, starting with the one that has been idle longest. The order is the same on every worker.
func (l *Limiter) Buckets() (list []Bucket) {
	for _, b := range l.buckets {
		list = append(list, *b)
	}
	slices.SortFunc(list, func(a, b Bucket) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), bytes.Compare(a.Key.Addr[:], b.Key.Addr[:]), bytes.Compare(a.Key.Site[:], b.Key.Site[:]))
	})
	return list
}

// Restore replaces the buckets.
func (l *Limiter) Restore(list []Bucket) {
	l.buckets = make(map[Key]*Bucket, len(list))
	for _, b := range list {
		l.buckets[b.Key] = &b
	}
}

func (b *Bucket) keep(f *schemas.Flow, limit uint64, o *Outcome) bool {
	b.drain(f.Time, limit)
	rate := uint64(max(f.SamplingRate, 1))
	size := float64(max(f.Bytes+packetWeight*f.Packets, packetWeight)) * float64(rate)
	b.Flows = min(b.Flows+1, typicalOf)
	b.Typical += (log2(size) - b.Typical) / int64(b.Flows)

	factor, full := uint64(1), limit*one
	if b.Level >= full {
		overflow := (b.Level - full) / limit // seconds, in units of one
		threshold := exp2(b.Typical + int64(overflow*doublingsPerSecond))
		// A flow that spans two units can be drawn twice, and the rate must have room for that.
		if factor = max(min(uint64(min(math.Round(threshold/size), maxFactor)), math.MaxUint32/2/rate), 1); factor > 1 {
			o.Threshold = max(o.Threshold, uint64(min(size*float64(factor), 1<<62)))
		}
	}
	b.Level = min(b.Level+one/factor, full*(1+maxOverflow))
	if factor == 1 {
		return true
	}
	drawn := b.draw(one / factor)
	f.SamplingRate = uint32(rate * factor * drawn)
	return drawn > 0
}

// drain lets the time pass until a flow. Once the bucket is empty, nothing of its past matters.
func (b *Bucket) drain(now schemas.Timestamp, limit uint64) {
	passed := now.Sub(b.Time)
	if passed <= 0 && passed > -maxRewind && b.Level > 0 {
		return
	}
	drained := b.Level
	if passed > 0 && passed < (1+maxOverflow)*time.Second {
		high, low := bits.Mul64(uint64(passed), limit*one)
		drained, _ = bits.Div64(high, low, uint64(time.Second))
	}
	if drained >= b.Level {
		*b = Bucket{Key: b.Key, Time: now, Stratum: splitmix.Hash(uint64(now))}
		return
	}
	b.Time, b.Level = now, b.Level-drained
}

// draw moves along the line by a chance, and returns how many points it has passed.
func (b *Bucket) draw(chance uint64) (points uint64) {
	for chance > 0 {
		from := uint64(b.Within)
		to := min(from+chance, one)
		if point := splitmix.Hash(b.Stratum) % one; from <= point && point < to {
			points++
		}
		chance, b.Within, b.Stratum = chance-(to-from), uint32(to), b.Stratum+to/one
	}
	return points
}

// log2 and its inverse are exact at powers of two, and linear between. A doubling adds one.
func log2(x float64) int64 { return int64(math.Float64bits(x) >> 20) }
func exp2(n int64) float64 { return math.Float64frombits(uint64(n) << 20) }
