package exactlyonce

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

const (
	// sampleSize is how many neighbouring records are compared with rows at a time.
	// Many are needed, since some have no rows and a burst shares one fingerprint.
	sampleSize = 256
	// searchWays is how many samples each round of a search takes.
	searchWays = 8
)

// Fingerprint is what a record and its raw rows have in common.
type Fingerprint struct {
	Time   schemas.Timestamp // when it was received, in whole milliseconds
	Site   string
	Sender netip.Addr // not IPv4-mapped
}

// StoredRecord is a record that has rows.
type StoredRecord struct {
	Fingerprint
	Log       [16]byte
	Partition int32
	Offset    int64
}

// logRecord is a record in Kafka.
type logRecord struct {
	Fingerprint
	offset int64
}

func fingerprint(r *kgo.Record) (f Fingerprint, ok bool) {
	var err error
	if r.Topic == schemas.TopicBMP {
		var b schemas.BMPRecord
		err = b.ParseRecord(r.Value)
		f = Fingerprint{b.Time, b.Router.Site, b.Router.Addr.Unmap()}
	} else {
		var d schemas.Datagram
		err = d.ParseRecord(r.Value)
		f = Fingerprint{d.Time, d.Site, d.Source.Addr().Unmap()}
	}
	f.Time = schemas.At(f.Time.Time().Truncate(time.Millisecond))
	return f, err == nil
}

func contains(records []logRecord, f Fingerprint) bool {
	return slices.ContainsFunc(records, func(r logRecord) bool { return r.Fingerprint == f })
}

// earliest returns the earliest of a time and the records' receive times.
func earliest(records []logRecord, t time.Time) time.Time {
	for _, r := range records {
		if r.Time.Time().Before(t) {
			t = r.Time.Time()
		}
	}
	return t
}

// sample reads what Kafka holds of the sampleSize records from an offset on.
func (t *Takeover) sample(ctx context.Context, from int64) (records []logRecord, err error) {
	read, err := t.Log.Read(ctx, kafka.Span{Start: max(from, t.held.Start), End: min(from+sampleSize, t.held.End)})
	for _, r := range read {
		if f, ok := fingerprint(r); ok {
			records = append(records, logRecord{f, r.Offset})
		}
	}
	return records, err
}

// find returns the stored records that have the fingerprint of one of these.
func (t *Takeover) find(ctx context.Context, records []logRecord) ([]StoredRecord, error) {
	if len(records) == 0 {
		return nil, nil
	}
	wanted, times := map[Fingerprint]bool{}, map[time.Time]bool{}
	for _, r := range records {
		wanted[r.Fingerprint], times[r.Time.Time()] = true, true
	}
	stored, err := t.Ledger.Find(ctx, slices.SortedFunc(maps.Keys(times), time.Time.Compare))
	return slices.DeleteFunc(stored, func(r StoredRecord) bool {
		// When partitions are added, a sender's burst can lie in two of them.
		return !wanted[r.Fingerprint] || r.Log == t.topic && r.Partition != t.Partition
	}), ledgerError(err)
}

// lastStored returns the offset of the last record whose fingerprint is stored, or
// -1, and the earliest receive time that it met. Stored records come before all
// others, so it narrows in on the last sample that has one.
func (t *Takeover) lastStored(ctx context.Context, logs []StoredLog) (last int64, oldest time.Time, err error) {
	// The raw table may keep too little for even samples to meet it.
	var starts []int64
	for _, l := range logs {
		at, err := t.Log.Seek(ctx, l.Newest.Time.Time())
		if err != nil {
			return 0, oldest, err
		}
		starts = append(starts, at-sampleSize/2)
	}
	last, oldest = -1, time.Unix(1<<40, 0)
	for span := t.held; span.Start < span.End; starts = nil {
		step := max(sampleSize, (span.End-span.Start+searchWays-1)/searchWays)
		for at := span.Start; at < span.End; at += step {
			starts = append(starts, at)
		}
		slices.Sort(starts)
		found := false
		for _, at := range slices.Backward(starts) {
			records, err := t.sample(ctx, at)
			if err != nil {
				return 0, oldest, err
			}
			stored, err := t.find(ctx, records)
			if err != nil {
				return 0, oldest, err
			}
			oldest = earliest(records, oldest)
			for _, r := range records {
				if r.offset > last && slices.ContainsFunc(stored, func(s StoredRecord) bool { return s.Fingerprint == r.Fingerprint }) {
					last, found = r.offset, true
				}
			}
			if found {
				span.Start = at + sampleSize
				break
			}
			span.End = min(span.End, at)
		}
		if !found {
			break
		}
	}
	return last, oldest, nil
}

// align returns by how much a log's offsets have shifted. Each pair of a record and
// a stored record with one fingerprint votes for the distance between them, and no
// shift at all wins a tie. It is certain if no other shift fits as well, and this
// one accounts for most of the stored records.
func (t *Takeover) align(records []logRecord, stored []StoredRecord, log [16]byte) (shift int64, certain bool) {
	offsets := map[Fingerprint][]int64{}
	for _, r := range records {
		offsets[r.Fingerprint] = append(offsets[r.Fingerprint], r.offset)
	}
	votes, seen := map[int64]int{}, map[Fingerprint]int{}
	var expected, most int
	for _, s := range stored {
		if s.Log != log {
			continue
		}
		if seen[s.Fingerprint]++; seen[s.Fingerprint] <= len(offsets[s.Fingerprint]) {
			expected++
		}
		for _, offset := range offsets[s.Fingerprint] {
			if s.Partition == t.Partition {
				votes[offset-s.Offset]++
			}
		}
	}
	shift = -1 // with no votes, the offsets are not the log's own
	for distance, n := range votes {
		switch {
		case n > most || n == most && distance == 0:
			shift, most, certain = distance, n, 2*n > expected
		case n == most && shift != 0:
			certain = false
		}
	}
	return shift, certain
}
