package exactlyonce

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/schemas"
)

// datagrams returns the records numbered [from, to). They come in bursts of three
// that share a time and a sender.
func datagrams(from, to int) (records []*kgo.Record) {
	for n := from; n < to; n++ {
		at := time.Unix(1_800_000_000, 0).Add(time.Duration(n/3) * 10 * time.Millisecond)
		d := schemas.Datagram{
			Time: schemas.At(at), Site: "ams", Stream: 1, Sequence: uint64(n),
			Source: netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(n / 3 % 5)}), 1),
		}
		records = append(records, &kgo.Record{Value: d.AppendRecord(nil), Timestamp: at})
	}
	return records
}

// site is a partition, its commits, and what is stored of an earlier state of it.
type site struct {
	topic           [16]byte
	start           int64
	records         []*kgo.Record
	commit, resumed group.Commit
	stored          []StoredRecord
	log             StoredLog
	earlier         []StoredLog
}

const storedRecords = 5000

// newSite has stored and committed storedRecords. Every seventh has no rows.
func newSite(id [16]byte) *site {
	s := &site{topic: id, records: datagrams(0, storedRecords)}
	for offset, r := range s.records {
		if f, _ := fingerprint(r); offset%7 != 0 {
			s.stored = append(s.stored, StoredRecord{f, id, 0, int64(offset)})
		}
	}
	s.log = StoredLog{ID: id, Ends: []int64{storedRecords}, Newest: s.stored[len(s.stored)-1], Comparable: true}
	s.commit = group.Commit{
		Version: 2, Topic: id[:], Log: id[:], Offset: storedRecords, Until: storedRecords, Last: group.ChecksumOf(s.records[storedRecords-1]),
	}
	return s
}

func (s *site) Describe(context.Context) ([16]byte, kafka.Span, error) {
	return s.topic, kafka.Span{Start: s.start, End: s.start + int64(len(s.records))}, nil
}

func (s *site) Read(_ context.Context, span kafka.Span) (records []*kgo.Record, _ error) {
	for offset := span.Start; offset < span.End; offset++ {
		r := *s.records[offset-s.start]
		r.Offset = offset
		records = append(records, &r)
	}
	return records, nil
}

func (s *site) Seek(_ context.Context, t time.Time) (int64, error) {
	i, _ := slices.BinarySearchFunc(s.records, t, func(r *kgo.Record, t time.Time) int { return r.Timestamp.Compare(t) })
	return s.start + int64(i), nil
}

func (s *site) Resumed(context.Context) (group.Commit, error) { return s.resumed, nil }
func (s *site) Logs(context.Context, int32) ([]StoredLog, error) {
	return append(s.earlier, s.log), nil
}

func (s *site) Beyond(_ context.Context, id [16]byte, _ int32, offset int64, _ time.Time) (bool, error) {
	return id == s.log.ID && s.log.end() > offset, nil
}

func (s *site) Find(_ context.Context, times []time.Time) ([]StoredRecord, error) {
	return slices.DeleteFunc(slices.Clone(s.stored), func(r StoredRecord) bool {
		_, found := slices.BinarySearchFunc(times, r.Time.Time(), time.Time.Compare)
		return !found
	}), nil
}

type siteOffsets struct{ *site }

func (o siteOffsets) Read(context.Context) (group.Commit, error) { return o.commit, nil }
func (siteOffsets) Write(context.Context, group.Commit) error    { return errors.ErrUnsupported }

func TestTakeoverRecognizesLogByItsRecords(t *testing.T) {
	const stops, waits = -1, -2
	old, other := [16]byte{1}, [16]byte{2}
	become := func(id [16]byte, records ...[]*kgo.Record) func(*site) {
		return func(s *site) { s.topic, s.records = id, slices.Concat(records...) }
	}
	for _, tc := range []struct {
		name     string
		was      [16]byte
		changes  []func(*site)
		want     int64 // the first offset that is stored anew
		keepsLog bool
	}{
		{name: "nothing changed", was: old, want: 5000, keepsLog: true},
		{name: "an upgrade gives the topic an id", changes: []func(*site){become(other, datagrams(0, 5100))}, want: 5000, keepsLog: true},
		{name: "a mirror with the same offsets", was: old, changes: []func(*site){become(other, datagrams(0, 5100))}, want: 5000, keepsLog: true},
		{name: "a mirror that starts later", was: old, changes: []func(*site){become(other, datagrams(1000, 9000))}, want: 4000},
		{name: "a mirror shifted within a burst", was: old, changes: []func(*site){become(other, datagrams(1, 9000))}, want: 4999},
		{name: "a mirror that lacks the end", was: old, changes: []func(*site){become(other, datagrams(1000, 3000), datagrams(6000, 9000))}, want: 2000},
		{name: "a mirror that is still filling", was: old, changes: []func(*site){become(other, datagrams(1000, 3000))}, want: waits},
		{name: "a mirror that is still empty", was: old, changes: []func(*site){become(other)}, want: waits},
		{name: "a mirror of which few raw rows are left", was: old, want: 4000, changes: []func(*site){
			become(other, datagrams(1000, 40000)), func(s *site) { s.stored = s.stored[len(s.stored)-20:] },
		}},
		{name: "a new topic", was: old, changes: []func(*site){become(other, datagrams(6000, 12000))}},
		{name: "a new topic on brokers without ids", changes: []func(*site){become([16]byte{}, datagrams(6000, 12000))}},
		{name: "the end is lost", was: old, changes: []func(*site){become(old, datagrams(0, 3000))}, want: 3000},
		{name: "the end is lost, and its offsets used again", was: old, changes: []func(*site){become(old, datagrams(0, 3000), datagrams(6000, 9000))}, want: 3000},
		{name: "the end is lost soon after a new log id began", was: old, want: 3000, changes: []func(*site){
			become(old, datagrams(0, 3000), datagrams(6000, 6100)), func(s *site) {
				const n = 2550 // the records before offset 2975
				for i := range s.stored[:n] {
					s.stored[i].Log, s.stored[i].Offset = other, s.stored[i].Offset+9
				}
				s.earlier = []StoredLog{{ID: other, Ends: []int64{s.stored[n-1].Offset + 1}, Newest: s.stored[n-1], Comparable: true}}
			},
		}},
		{name: "retention has taken all that is stored", was: old, want: 6000, keepsLog: true, changes: []func(*site){
			become(old, datagrams(6000, 6100)), func(s *site) { s.start = 6000 },
		}},
		{name: "a mirror with other partitions", was: old, want: stops, changes: []func(*site){become(other, datagrams(1000, 9000)), func(s *site) {
			for i := range s.stored {
				s.stored[i].Partition = 1
			}
		}}},
		{name: "a shifted mirror after half an insert", was: old, want: stops, changes: []func(*site){
			become(other, datagrams(1000, 9000)), func(s *site) { s.log.Ragged = true },
		}},
		{name: "a shifted mirror, and only rollups are left", was: old, want: stops, changes: []func(*site){
			become(other, datagrams(1000, 9000)), func(s *site) { s.stored, s.log.Comparable = nil, false },
		}},
	} {
		for kind, commit := range map[string]func(*group.Commit){
			"a commit":       func(*group.Commit) {},
			"a first format": func(c *group.Commit) { c.Version, c.Last = 1, group.Checksum{} },
			"a stale commit": func(c *group.Commit) { c.Offset, c.Until, c.Last = 500, 500, group.ChecksumOf(datagrams(499, 500)[0]) },
			"no commit":      func(c *group.Commit) { *c = group.Commit{} },
		} {
			s := newSite(tc.was)
			commit(&s.commit)
			for _, change := range tc.changes {
				change(s)
			}
			if kind == "a first format" && s.topic == tc.was && !tc.keepsLog && len(s.records) > storedRecords {
				continue // it has no checksum to show that the offsets were used again
			}
			takeover := Takeover{Offsets: siteOffsets{s}, Log: s, Ledger: s}
			start, err := takeover.locate(t.Context())
			got := slices.Max(append(start.Cuts, start.Offset))
			if _, ok := errors.AsType[*UnrecognizedError](err); ok {
				got = stops
			} else if errors.Is(err, errUndecided) {
				got = waits
			} else if err != nil {
				t.Fatal(err)
			}
			if got != tc.want || got >= 0 && tc.keepsLog != ([16]byte(start.Log) == tc.was) {
				t.Errorf("%s, with %s: goes on at %d in log %x, want %d: %v", tc.name, kind, got, start.Log, tc.want, err)
			}
			if got == stops {
				s.resumed = group.Commit{Version: 2, Topic: s.topic[:], Offset: 77}
				if start, err = takeover.Locate(t.Context()); err != nil || start.Offset != 77 || [16]byte(start.Log) == tc.was {
					t.Errorf("%s, with %s: after `weir resume` it starts at %+v: %v", tc.name, kind, start, err)
				}
			}
		}
	}
}

func TestTakeoverWithoutLedgerLosesNothing(t *testing.T) {
	for _, tc := range []struct {
		name    string
		topic   [16]byte
		records []*kgo.Record
		want    int64
	}{
		{"a new id", [16]byte{2}, datagrams(0, 5100), 5000},
		{"a new topic", [16]byte{2}, datagrams(6000, 12000), 0},
		{"offsets that are used again", [16]byte{1}, slices.Concat(datagrams(0, 3000), datagrams(6000, 9000)), 3000},
	} {
		s := newSite([16]byte{1})
		s.topic, s.records = tc.topic, tc.records
		if start, err := (&Takeover{Offsets: siteOffsets{s}, Log: s}).Locate(t.Context()); err != nil || start.Offset != tc.want {
			t.Errorf("%s: goes on at %d, want %d: %v", tc.name, start.Offset, tc.want, err)
		}
	}
}
