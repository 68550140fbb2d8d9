package counters

import (
	"maps"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Health sums the receipts of an exporter's consecutive datagrams within five minutes.
type Health struct {
	schemas.Receipt // Time is the latest, and the counts are sums
	Start           int64
	Datagrams       uint64
	HeldDatagrams   uint64
	Rejected        uint64 // flows, by classifiers
	RejectedBytes   uint64 // theirs as frames, scaled
	FirstOffset     int64
	LastOffset      int64

	unstored bool
}

type healthKey struct {
	schemas.ExporterID
	imported bool
}

// HealthLog keeps the health of one partition's exporters. The zero HealthLog is ready to use.
type HealthLog struct {
	open     map[healthKey]*Health
	last     *Health
	unstored []*Health
}

// Resume takes an exporter's stored row with the highest offset.
func (l *HealthLog) Resume(h *Health) {
	if l.open == nil {
		l.open = map[healthKey]*Health{}
	}
	l.open[healthKey{h.Exporter, h.Imported}] = h
}

// Add counts the datagram at an offset, unless it has been counted.
func (l *HealthLog) Add(r *schemas.Receipt, offset int64) {
	h := l.last
	if h == nil || h.Exporter != r.Exporter || h.Imported != r.Imported {
		h = l.open[healthKey{r.Exporter, r.Imported}]
	}
	// The time tells a new topic's offsets from the old one's. Two collectors' clocks may differ a little.
	if h != nil && offset <= h.LastOffset && r.Time.Sub(h.Time) < time.Second {
		return
	}
	seconds := int64(r.Time) / int64(time.Second)
	if start := seconds - seconds%SampleSeconds; h == nil || h.Start != start || offset <= h.LastOffset {
		h = &Health{Receipt: schemas.Receipt{Exporter: r.Exporter, Imported: r.Imported}, Start: start, FirstOffset: offset}
		l.Resume(h)
	}
	l.touch(h)
	if h.Time, h.LastOffset = max(h.Time, r.Time), offset; r.Flows > 0 || h.Flows == 0 { // some routers send only their counters by sFlow
		h.Type = r.Type
	}
	h.Datagrams++
	h.Flows += r.Flows
	h.Missed += r.Missed
	h.DroppedSamples += r.DroppedSamples
	h.Dropped += r.Dropped
	h.Resampled, h.Threshold = h.Resampled+r.Resampled, max(h.Threshold, r.Threshold)
	if r.Held {
		h.HeldDatagrams++
	}
	if r.SamplingRate != 0 {
		h.SamplingRate, h.SamplingSource = r.SamplingRate, r.SamplingSource
	}
}

// Reject counts a rejected flow in its exporter's latest row. Unlike Add, it cannot tell what
// has been counted, so the figures can be off by the few seconds around a takeover.
func (l *HealthLog) Reject(f *schemas.Flow) {
	if h := l.open[healthKey{schemas.ExporterID{Site: f.Site, Addr: f.Exporter}, f.Imported}]; h != nil {
		h.Rejected, h.RejectedBytes = h.Rejected+1, h.RejectedBytes+f.FrameBytes*uint64(f.SamplingRate)
		l.touch(h)
	}
}

func (l *HealthLog) touch(h *Health) {
	if l.last = h; !h.unstored {
		h.unstored, l.unstored = true, append(l.unstored, h)
	}
}

// Rows returns those that have changed since RowsStored.
func (l *HealthLog) Rows() []*Health { return l.unstored }

// maxOpen is how many exporters a HealthLog keeps before it forgets those that have gone quiet.
const maxOpen = 1 << 16

// RowsStored empties Rows.
func (l *HealthLog) RowsStored() {
	if len(l.open) > maxOpen {
		maps.DeleteFunc(l.open, func(_ healthKey, h *Health) bool { return !h.unstored })
	}
	for _, h := range l.unstored {
		h.unstored = false
	}
	l.unstored, l.last = nil, nil
}
