package batch

import (
	"slices"
	"sync"
	"time"

	"github.com/weirflow/weir/internal/splitmix"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

// IsDimension reports whether the rollups are grouped by a column.
func IsDimension(c schemas.Column) bool { return c.Rollup || c.Name == "kafka_partition" }

// ReceivedType is the type of a rollup's column received, which says whether a row's
// flows were received in the row's own hour or in the next.
const ReceivedType = "Enum8('' = 0, 'same_hour' = 1, 'next_hour' = 2)"

// The values of that column.
const (
	sameHour uint8 = 1
	nextHour uint8 = 2
)

// Sums is a batch's flows, spread over the time that they were carried, and summed by
// minute and by the columns that the rollups have. It holds until the batch changes.
//
// Summing here takes a tenth of what a view in ClickHouse takes, since labels are
// numbers in a dictionary already. Package clickhouse has the same sums as SQL.
type Sums struct {
	dimensions []dimension
	hashes     []id // of each flow's dimensions
	minutes    []sum
	lastOffset uint64
}

type dimension struct {
	Column
	cells
}

// sum is a row of a rollup.
type sum struct {
	flow     uint32 // one that has the row's dimensions
	start    uint32 // of the bucket, in Unix seconds
	received uint8
	counters [5]uint64 // as in spread.Counters
}

// aggregator gathers rows, and adds up those with one key.
type aggregator struct {
	index  *dictionary
	hashes []id
	rows   []sum
}

// indexes are reused, because growing a table asks the system for huge pages.
var indexes = sync.Pool{New: func() any { return &dictionary{} }}

func (s *Sums) newAggregator(rows int) aggregator {
	index, _ := indexes.Get().(*dictionary)
	return aggregator{index, s.hashes, make([]sum, 0, rows)}
}

func (s *aggregator) finish() []sum {
	s.index.reset()
	indexes.Put(s.index)
	return s.rows
}

func (s *aggregator) add(part *sum) {
	bucket := widen(splitmix.Hash(uint64(part.start)<<8 | uint64(part.received)))
	row, isNew := s.index.key(s.hashes[part.flow].plus(bucket))
	if isNew {
		s.rows = append(s.rows, *part)
		return
	}
	for i := range part.counters {
		s.rows[row].counters[i] += part.counters[i]
	}
}

// numbersIn returns a column of a block, which leaves out one of zeros.
func numbersIn[T any](block []Column, name string, rows int) []T {
	if i := slices.IndexFunc(block, func(c Column) bool { return c.Name == name }); i >= 0 {
		return view[T](block[i].Data[0])
	}
	return make([]T, rows)
}

// Sum sums a batch that has flows.
func (b *Flows) Sum() *Sums {
	block, n := b.Block(), b.Len()
	s := &Sums{hashes: make([]id, n), lastOffset: slices.Max(numbersIn[uint64](block, "kafka_offset", n))}
	for _, c := range block {
		if slices.Contains(b.dimensions, c.Name) {
			d := dimension{c, cellsOf(c, n)}
			d.hash(s.hashes)
			s.dimensions = append(s.dimensions, d)
		}
	}

	const minute, hour = 60_000, 3_600_000 // in milliseconds
	var (
		starts, ends   = numbersIn[int64](block, "flow_start", n), numbersIn[int64](block, "flow_end", n)
		bytes, packets = numbersIn[uint64](block, "bytes", n), numbersIn[uint64](block, "packets", n)
		rates, types   = numbersIn[uint32](block, "sampling_rate", n), numbersIn[schemas.FlowType](block, "flow_type", n)
		minutes        = s.newAggregator(n / 4)
	)
	for i, received := range b.received.values {
		ip, frame := guessLayers(types[i] == schemas.SFlow5, bytes[i], packets[i])
		rate := uint64(rates[i])
		totals := [...]uint64{bytes[i] * rate, (ip + uint64(b.layers.ip[i])) * rate, (frame + uint64(b.layers.frame[i])) * rate, packets[i] * rate}
		began := received - spread.Duration(starts[i], ends[i])
		var before [len(totals)]uint64
		for start := began - began%minute; start <= received; start += minute {
			part := sum{flow: uint32(i), start: uint32(max(start, 0) / 1000), received: sameHour} // a DateTime cannot be before 1970
			if start/hour < received/hour {
				part.received = nextHour
			}
			for c, total := range totals {
				carried := spread.Carried(total, began, received, start+minute)
				part.counters[c], before[c] = carried-before[c], carried
			}
			if start+minute > received { // the last part counts the flow
				part.counters[len(totals)] = 1
			}
			minutes.add(&part)
		}
	}
	s.minutes = minutes.finish()
	return s
}

// Rollup is rows for one of the rollups.
type Rollup struct {
	name  string
	rows  int
	block []Column
}

// Table returns the name of the table that the rows are for.
func (r *Rollup) Table() string { return r.name }

// Len returns the number of rows.
func (r *Rollup) Len() int { return r.rows }

// Block returns the columns. One that holds only its default may be left out.
func (r *Rollup) Block() []Column { return r.block }

// Rollup returns a rollup's rows. Each has the batch's highest offset, which takes no disk.
func (s *Sums) Rollup(t schemas.Table) *Rollup { return s.encode(t, s.by(t.Bucket)) }

// RollupWithin is Rollup for the rows of the partitions that start at some times.
func (s *Sums) RollupWithin(t schemas.Table, starts []time.Time) *Rollup {
	return s.encode(t, slices.DeleteFunc(slices.Clone(s.by(t.Bucket)), func(row sum) bool {
		return !slices.ContainsFunc(starts, time.Unix(int64(row.start), 0).Truncate(t.Partition).Equal)
	}))
}

func (s *Sums) by(bucket time.Duration) []sum {
	if bucket == time.Minute {
		return s.minutes
	}
	coarser := s.newAggregator(len(s.minutes))
	for _, part := range s.minutes {
		part.start -= part.start % uint32(bucket/time.Second)
		coarser.add(&part)
	}
	return coarser.finish()
}

func (s *Sums) encode(t schemas.Table, rows []sum) *Rollup {
	n := len(rows)
	flows, starts, received, counters := make([]uint32, n), make([]uint32, n), make([]uint8, n), make([]uint64, n*len(spread.Counters))
	for i := range rows {
		row := &rows[i]
		flows[i], starts[i], received[i] = row.flow, row.start, row.received
		for c, value := range row.counters {
			counters[c*n+i] = value
		}
	}
	block := []Column{
		{"time", "DateTime('UTC')", [][]byte{raw(starts)}},
		{"received", ReceivedType, [][]byte{received}},
		{"kafka_offset", "SimpleAggregateFunction(max, UInt64)", [][]byte{raw(slices.Repeat([]uint64{s.lastOffset}, n))}},
	}
	for c, name := range spread.Counters {
		block = append(block, Column{name, "SimpleAggregateFunction(sum, UInt64)", [][]byte{raw(counters[c*n:][:n])}})
	}
	for _, d := range s.dimensions {
		block = append(block, Column{d.Name, d.Type, d.pick(flows)})
	}
	return &Rollup{t.Name, n, block}
}
