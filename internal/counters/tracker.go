package counters

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// MaxSeries bounds a Tracker, at about 400 bytes each.
const MaxSeries = 200_000

// OverLimit is the Gap of a reading that a full Tracker has no room for.
const OverLimit Gap = "limit"

// Key names a Series.
type Key struct {
	Exporter schemas.ExporterID
	Source   schemas.CounterSource
	Origin   string
	Index    uint32
}

// Row is a sample, with the interface as it was then.
type Row struct {
	Key
	Sample
	Name        string
	Speed, Type uint32
	Down        bool
}

// Version orders the rows of one interface and time: the fullest is kept, and of those the preferred source's.
func (r *Row) Version() uint16 { return r.Seconds*4 + uint16(r.Source) }

// Tracker follows the interfaces of one partition. The zero Tracker is ready to use.
type Tracker struct {
	exporters map[schemas.ExporterID]*tracked
	series    int
	rows      map[rowKey]Row // changed, and not yet stored
	unsaved   map[Key]*Series
}

type tracked struct {
	series map[Key]*Series
	used   time.Time
}

type rowKey struct {
	Key
	time int64
	name string
}

// Follows reports whether the Tracker has an exporter's series, or knows that there are none.
func (t *Tracker) Follows(id schemas.ExporterID) bool { return t.exporters[id] != nil }

// Resume takes a stored series of an exporter that has had no reading.
func (t *Tracker) Resume(key Key, s *Series) {
	t.of(key.Exporter).series[key] = s
	t.series++
}

func (t *Tracker) of(id schemas.ExporterID) *tracked {
	if t.exporters == nil {
		t.exporters, t.rows, t.unsaved = map[schemas.ExporterID]*tracked{}, map[rowKey]Row{}, map[Key]*Series{}
	}
	if t.exporters[id] == nil {
		t.exporters[id] = &tracked{series: map[Key]*Series{}}
	}
	return t.exporters[id]
}

// Add takes a reading, as Series.Add does. Now serves only to forget idle exporters.
func (t *Tracker) Add(key Key, r *schemas.CounterReading, now time.Time) Gap {
	e := t.of(key.Exporter)
	s := e.series[key]
	if e.used = now; s == nil {
		if t.series >= MaxSeries {
			return OverLimit
		}
		s = &Series{}
		t.Resume(key, s)
	}
	t.unsaved[key] = s
	return s.Add(key.Source, r, func(sample Sample) {
		if at := (rowKey{key, sample.Time, r.Name}); sample.Seconds >= t.rows[at].Seconds {
			t.rows[at] = Row{key, sample, r.Name, r.Speed, r.Type, r.Down}
		}
	})
}

// Rows returns the samples that have changed since RowsStored, oldest first.
func (t *Tracker) Rows() []Row {
	return slices.SortedFunc(maps.Values(t.rows), func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), a.Exporter.Addr.Compare(b.Exporter.Addr))
	})
}

// Pending is how many Rows there are.
func (t *Tracker) Pending() int { return len(t.rows) }

// RowsStored empties Rows.
func (t *Tracker) RowsStored() { clear(t.rows) }

// Unsaved returns the series that have had a reading since Saved.
func (t *Tracker) Unsaved() map[Key]*Series { return t.unsaved }

// Saved empties Unsaved, and forgets the series that no next reading can continue.
func (t *Tracker) Saved(now time.Time) {
	clear(t.unsaved)
	t.series = 0
	for id, e := range t.exporters {
		if now.Sub(e.used) > time.Hour {
			delete(t.exporters, id)
			continue
		}
		newest := map[string]schemas.Timestamp{} // by origin, since a relay or an import may be far behind
		for key, s := range e.series {
			newest[key.Origin] = max(newest[key.Origin], s.Time())
		}
		maps.DeleteFunc(e.series, func(key Key, s *Series) bool { return newest[key.Origin].Sub(s.Time()) > time.Hour })
		t.series += len(e.series)
	}
}
