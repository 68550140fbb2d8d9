package counters

import (
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/weirflow/weir/schemas"
)

const (
	start      = 1_700_000_100 // of a sample
	octetsEach = 10_000_000    // a second
)

// steady is a reading of a port that has counted at one rate since it stood at base.
func steady(second int64, base uint64) schemas.CounterReading {
	c := schemas.Counts{Octets: base + uint64(second)*octetsEach, Packets: uint64(second) * octetsEach / 1000}
	return schemas.CounterReading{Name: "et-1", CounterValues: schemas.CounterValues{
		Time: schemas.At(time.Unix(start+second, 0)), Index: 1, Type: 6, Speed: 1000, Uptime: uint32(1e6 + 100*second), In: c, Out: c,
	}}
}

func TestSeriesGivesNoSpike(t *testing.T) {
	type reading = schemas.CounterReading
	narrow := func(speed uint32) func(int64, *reading) bool {
		return func(_ int64, r *reading) bool {
			r.NarrowOctets, r.Speed, r.In.Octets, r.Out.Octets = true, speed, r.In.Octets%(1<<32), r.Out.Octets%(1<<32)
			return true
		}
	}
	from := func(at int64, change func(int64, *reading)) func(int64, *reading) bool {
		return func(second int64, r *reading) bool {
			if second >= at {
				change(second, r)
			}
			return true
		}
	}
	cleared := func(second int64, r *reading) { r.In, r.Out = steady(second-630, 0).In, steady(second-630, 0).Out }
	for _, tc := range []struct {
		name    string
		base    uint64
		change  func(second int64, r *reading) (answers bool)
		unknown int // of the 3,000 seconds
	}{
		{"64 bits wrap", math.MaxUint64 - 1000*octetsEach, from(0, func(int64, *reading) {}), 0},
		{"32 bits wrap", 0, narrow(100), 0},
		{"32 bits may wrap twice", 0, narrow(1000), 3000},
		{"32 bits are cleared", 1 << 30, func(s int64, r *reading) bool { return from(660, cleared)(s, r) && narrow(100)(s, r) }, 60},
		{"the uptime wraps", 0, from(0, func(s int64, r *reading) { r.Uptime = uint32(math.MaxUint32 - 70_000 + 100*s) }), 0},
		{"a reboot", 1 << 50, from(660, func(s int64, r *reading) { cleared(s, r); r.Uptime = uint32(100 * (s - 630)) }), 60},
		{"a reboot with higher counters", 0, from(660, func(s int64, r *reading) { r.In.Octets, r.Uptime = r.In.Octets+1e9, uint32(100*(s-630)) }), 60},
		{"cleared without a word", 1 << 50, from(660, cleared), 60},
		{"a discontinuity", 0, from(660, func(_ int64, r *reading) { r.In.Octets, r.Epoch = r.In.Octets+1e9, 7 }), 60},
		{"another port gets the index", 0, from(660, func(_ int64, r *reading) { r.In.Octets, r.Name = r.In.Octets+1e9, "et-2" }), 60},
		{"a jump that the port cannot carry", 0, from(660, func(_ int64, r *reading) { r.In.Octets += 1e12 }), 60},
		{"one answer of zero", 1 << 33, func(s int64, r *reading) bool {
			if s == 660 {
				r.In = schemas.Counts{}
			}
			return true
		}, 0},
		{"ten minutes of missed polls", 0, func(s int64, _ *reading) bool { return s <= 660 || s >= 1260 }, 0},
		{"half an hour of missed polls", 0, func(s int64, _ *reading) bool { return s <= 660 || s >= 2460 }, 1800},
	} {
		t.Run(tc.name, func(t *testing.T) {
			var s Series
			samples := map[int64]Sample{}
			for second := int64(0); second <= 3000; second += 60 {
				if r := steady(second, tc.base); tc.change(second, &r) {
					s.Add(schemas.CountersSNMP, &r, func(one Sample) { samples[one.Time] = one })
				}
			}
			unknown := 3000
			for _, one := range samples {
				if unknown -= int(one.Seconds); one.In.Octets != uint64(one.Seconds)*octetsEach || one.In.Packets != one.In.Octets/1000 {
					t.Errorf("%+v is not at the port's rate", one)
				}
			}
			if unknown != tc.unknown {
				t.Errorf("%d seconds are unknown, want %d", unknown, tc.unknown)
			}
		})
	}
}

// Owners store rows and series at random, crash, and read the log again from their last save or from earlier.
func TestTrackerStoresTheSameRowsWhateverCrashes(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		log := []schemas.CounterReading{steady(0, 0)}
		for range 150 {
			next, seconds := log[len(log)-1], 1+rng.Uint64N(90)
			next.Time, next.Uptime, next.In.Octets = next.Time.Add(time.Duration(seconds)*time.Second), 0, next.In.Octets+rng.Uint64N(seconds*octetsEach)
			log = append(log, next)
		}
		want := storeLog(rng, log, false)
		var octets uint64
		for _, s := range want {
			octets += s.In.Octets
		}
		if last := log[len(log)-1].In.Octets; octets != last {
			t.Fatalf("seed %d: the samples have %d octets of %d", seed, octets, last)
		}
		if got := storeLog(rng, log, true); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d:\n got %v\nwant %v", seed, got, want)
		}
	}
}

// storeLog returns the samples that a log leaves stored.
func storeLog(rng *rand.Rand, log []schemas.CounterReading, crashes bool) (table map[int64]Sample) {
	table = map[int64]Sample{}
	var tracker Tracker
	var saved []byte
	var savedAt schemas.Timestamp
	var checkpoint int
	for i := 0; i < len(log); i++ {
		tracker.Add(Key{}, &log[i], time.Time{})
		step := rng.IntN(12)
		if step < 4 || i == len(log)-1 {
			for _, row := range tracker.Rows() {
				if row.Seconds >= table[row.Time].Seconds {
					table[row.Time] = row.Sample
				}
			}
			tracker.RowsStored()
		}
		if s := tracker.Unsaved()[Key{}]; step < 2 && s.Time() >= savedAt {
			saved, _ = s.MarshalBinary()
			if savedAt = s.Time(); step == 0 {
				checkpoint = i + 1
			}
		}
		if crashes && step == 11 && i < len(log)-1 {
			tracker, i = Tracker{}, max(checkpoint-rng.IntN(2)*rng.IntN(12), 0)-1
			if s := new(Series); s.UnmarshalBinary(saved) == nil {
				tracker.Resume(Key{}, s)
			}
		}
	}
	return table
}

func TestHealthLogCountsEachDatagramOnce(t *testing.T) {
	add := func(l *HealthLog, from, to int64) {
		for offset := from; offset < to; offset++ {
			l.Add(&schemas.Receipt{Time: schemas.At(time.Unix(start+offset, 0)), Flows: 2}, offset)
		}
	}
	var first, second HealthLog
	add(&first, 0, 400)
	stored := *first.Rows()[1]
	stored.unstored = false
	second.Resume(&stored)
	add(&second, 250, 700)
	rows := second.Rows()
	if len(rows) != 2 || rows[0].FirstOffset != 300 || rows[0].Datagrams != 300 || rows[0].Flows != 600 || rows[1].Datagrams != 100 {
		t.Errorf("the second owner has %d rows, the first of them %+v", len(rows), rows[0])
	}
	second.Add(&schemas.Receipt{Time: schemas.At(time.Unix(start+800, 0))}, 0)
	if n := len(second.Rows()); n != 3 {
		t.Errorf("a new topic's first record left %d rows", n)
	}
}

func FuzzSeries(f *testing.F) {
	seed, _ := (&Series{Latest: steady(0, 0)}).MarshalBinary()
	f.Add(seed)
	f.Fuzz(func(_ *testing.T, b []byte) {
		if s := new(Series); s.UnmarshalBinary(b) == nil {
			s.Add(schemas.CountersSNMP, new(steady(60, 0)), func(Sample) {})
		}
	})
}
