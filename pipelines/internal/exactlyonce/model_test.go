package exactlyonce

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/schemas"
)

var (
	errInjected = errors.New("an injected failure")
	errFenced   = errors.New("the partition has another owner")
	topicID     = [16]byte{1}
)

const tables = 2 // the raw table, and a rollup

// row is a flow. Its period picks the partition of a table.
type row struct {
	offset        int64
	index, period int
}

// piece is one partition of one table. An insert reaches each on its own.
type piece struct{ table, period int }

// fault is what happens to an owner at a step.
type fault int

const (
	none     fault = iota
	crash          // it dies
	fail           // the call returns an error
	pause          // another owner takes over and works, and then this one wakes
	handOver       // it is asked to finish
	rewind         // it dies, and the group forgets some commits, or all
	faults
)

// flaw breaks one rule of the protocol, to show that the test needs each.
type flaw string

// world models Kafka and ClickHouse: a log, a fenced commit, an output topic, and
// tables that log a token before they store its rows.
type world struct {
	rng    *rand.Rand
	flaw   flaw
	steps  int
	faults map[int]fault // by step

	log        [][]row
	commit     group.Commit
	commits    []group.Commit // earlier ones
	paused     int            // how many owners are
	generation int
	output     map[row]int
	stored     map[piece][]row
	tokens     map[string]bool
}

func newWorld(seed uint64, flaw flaw, faults map[int]fault) *world {
	w := &world{
		rng: rand.New(rand.NewPCG(seed, 0)), flaw: flaw, faults: faults,
		output: map[row]int{}, stored: map[piece][]row{}, tokens: map[string]bool{},
	}
	for offset := range int64(12) {
		var rows []row
		for i := range max(w.rng.IntN(4), 1-int(offset)) { // some records have none, and periods interleave
			rows = append(rows, row{offset, i, (int(offset) + w.rng.IntN(3)) / 5})
		}
		w.log = append(w.log, rows)
	}
	return w
}

// run lets owners take over until one has finished the log, and then audits it.
func (w *world) run() error {
	for range 20 {
		if w.own(int64(len(w.log))) {
			return w.audit()
		}
	}
	return errors.New("no owner finishes the log")
}

func (w *world) audit() error {
	for _, r := range slices.Concat(w.log...) {
		if w.output[r] == 0 {
			return fmt.Errorf("the output lacks %v", r)
		}
		for table := range tables {
			if n := count(w.stored[piece{table, r.period}], func(s row) bool { return s == r }); n != 1 {
				return fmt.Errorf("table %d has %v %d times", table, r, n)
			}
		}
	}
	return nil
}

func count(rows []row, match func(row) bool) (n int) {
	for _, r := range rows {
		if match(r) {
			n++
		}
	}
	return n
}

// owner is one process's stay with the partition. It is the loop's Offsets and Input.
type owner struct {
	*world
	generation  int
	read, until int64
	finish      context.CancelFunc
	table       tableSink
	topic       topicSink
	behind      func() error // stores the batch in the background, if it has not yet
}

// own runs a new owner, and reports whether it committed all before an offset.
func (w *world) own(until int64) (done bool) {
	defer func() {
		if r := recover(); r != nil && r != crash {
			panic(r)
		}
	}()
	w.generation++
	finishing, finish := context.WithCancel(context.Background())
	defer finish()
	o := &owner{world: w, generation: w.generation, until: until, finish: finish}
	o.table.owner, o.topic.owner = o, o
	start, err := (&Takeover{Offsets: o, Log: modelLog{w}, Ledger: modelLedger{o}}).Locate(finishing)
	if err != nil || o.Write(finishing, start.Commit) != nil {
		return false
	}
	o.read = start.Offset
	if w.flaw == "a check has no cuts" && len(start.Cuts) > 0 {
		start.Cuts = start.Cuts[len(start.Cuts)-1:]
	}
	loop := Loop{Offsets: o, Input: o, Sinks: []Sink{&o.table, &o.topic}, Retry: func(try func() error) (err error) {
		for range 3 {
			if err = try(); err == nil {
				break
			}
		}
		return err
	}}
	loop.Background = o.background
	return loop.Run(context.Background(), finishing, start) == nil && w.commit.Offset >= until
}

// background takes most full batches. It stores one while a later record is added, or
// only when the loop waits for it.
func (o *owner) background(commit func(Sink) error) (wait func() error) {
	if o.rng.IntN(4) == 0 {
		return nil
	}
	full := tableSink{o, o.table.rows}
	o.behind = sync.OnceValue(func() error { return commit(&full) })
	if o.flaw == "the next range does not wait for the last" {
		return func() error { return nil }
	}
	return o.behind
}

// step comes before and after each change to the world.
func (o *owner) step() error {
	o.steps++
	switch o.faults[o.steps] {
	case crash:
		panic(crash)
	case fail:
		return errInjected
	case pause:
		o.paused++
		o.own(min(o.read+o.rng.Int64N(3), int64(len(o.log))))
		o.paused--
	case rewind:
		// Nothing could stop a paused owner's insert from a range that no one knows of.
		if o.paused == 0 {
			o.commit = append([]group.Commit{{}}, o.commits...)[o.rng.IntN(len(o.commits)+1)]
		}
		panic(crash)
	case handOver:
		o.finish()
	}
	return nil
}

func (o *owner) Read(context.Context) (group.Commit, error) {
	c := o.commit
	return c, o.step()
}

func (o *owner) Write(_ context.Context, c group.Commit) error {
	if err := o.step(); err != nil {
		return err
	}
	if o.generation != o.world.generation && o.flaw != "commits are not fenced" {
		return errFenced
	}
	switch o.flaw {
	case "ranges are not declared":
		c.Until, c.Last = c.Offset, group.Checksum{}
	case "ranges are acknowledged before they are stored":
		c.Offset = c.Until
	}
	c.Version = 2
	o.commit, o.commits = c, append(o.commits, c)
	return o.step()
}

func (o *owner) Poll(_, _ context.Context) (records []*kgo.Record, err error) {
	for n := o.rng.IntN(4); n > 0 && o.read < o.until; n-- {
		records = append(records, record(o.read))
		o.read++
	}
	if len(records) == 0 && o.read >= o.until {
		o.finish()
	}
	return records, o.step()
}

// Add and Linger end batches at random, so no two owners cut the log alike.
func (o *owner) Add(_ context.Context, r *kgo.Record, repeat bool) bool {
	if o.behind != nil && o.rng.IntN(3) == 0 {
		_ = o.behind() // the loop gets the error when it waits
	}
	o.table.rows = append(o.table.rows, o.log[r.Offset]...)
	if !repeat {
		o.topic.rows = append(o.topic.rows, o.log[r.Offset]...)
	}
	return o.rng.IntN(4) == 0
}

func (o *owner) Linger() time.Duration                                   { return time.Duration(o.rng.IntN(3)) * time.Hour }
func (*owner) Seal(context.Context) (schemas.Timestamp, json.RawMessage) { return 0, nil }
func (*owner) Committed(context.Context, int64)                          {}

// topicSink delivers at least once.
type topicSink struct {
	*owner
	rows []row
}

func (s *topicSink) Flush(ctx context.Context) (bool, error) {
	if s.flaw == "the output follows the declaration" {
		return true, nil
	}
	return false, s.Store(ctx, Attempt{})
}

func (s *topicSink) Store(context.Context, Attempt) error {
	if err := s.step(); err != nil {
		return err
	}
	for _, r := range s.rows {
		s.output[r]++
	}
	return s.step()
}

func (s *topicSink) Reset() { s.rows = nil }

// tableSink inserts and reconciles as package clickhouse does.
type tableSink struct {
	*owner
	rows []row
}

func (s *tableSink) Flush(context.Context) (bool, error) { return len(s.rows) > 0, nil }
func (s *tableSink) Reset()                              { s.rows = nil }

func (s *tableSink) Store(ctx context.Context, a Attempt) error {
	var pieces []piece
	for _, r := range s.rows {
		for table := range tables {
			if p := (piece{table, r.period}); !slices.Contains(pieces, p) {
				pieces = append(pieces, p)
			}
		}
	}
	s.rng.Shuffle(len(pieces), func(i, j int) { pieces[i], pieces[j] = pieces[j], pieces[i] })
	if !a.Uncertain || s.flaw == "uncertain inserts are not reconciled" {
		if err := s.insert(a.Range, 0, pieces); err != nil || a.Uncertain || !a.Verify || s.flaw == "the first insert is not verified" {
			return err
		}
	}
	for attempt := 0; ; attempt++ {
		pieces = slices.DeleteFunc(pieces, func(p piece) bool {
			return count(s.stored[p], func(r row) bool { return r.offset >= a.From && (p.table > 0 || r.offset < a.To) }) > 0
		})
		if len(pieces) == 0 {
			return nil
		}
		if err := a.Fence(ctx); err != nil {
			return err
		}
		if err := s.insert(a.Range, attempt, pieces); err != nil {
			return err
		}
	}
}

func (s *tableSink) insert(span Range, attempt int, pieces []piece) error {
	for _, p := range pieces {
		if err := s.step(); err != nil {
			return err
		}
		token := fmt.Sprint(span, attempt, p)
		if s.tokens[token] && s.flaw != "inserts have no token" {
			continue
		}
		s.tokens[token] = true
		// The server can die here, but no other insert comes between.
		if f := s.faults[s.steps+1]; f != crash && f != fail && f != rewind {
			for _, r := range s.rows {
				if r.period == p.period {
					s.stored[p] = append(s.stored[p], r)
				}
			}
		}
		if err := s.step(); err != nil {
			return err
		}
	}
	return s.step()
}

func record(offset int64) *kgo.Record {
	return &kgo.Record{Offset: offset, Value: []byte{byte(offset)}}
}

// modelLog never changes. takeover_test.go has logs that do.
type modelLog struct{ *world }

func (l modelLog) Describe(context.Context) ([16]byte, kafka.Span, error) {
	return topicID, kafka.Span{End: int64(len(l.log))}, nil
}

func (modelLog) Read(_ context.Context, span kafka.Span) (records []*kgo.Record, _ error) {
	for offset := span.Start; offset < span.End; offset++ {
		records = append(records, record(offset))
	}
	return records, nil
}

func (modelLog) Seek(context.Context, time.Time) (int64, error) { return 0, nil }
func (modelLog) Resumed(context.Context) (group.Commit, error)  { return group.Commit{}, nil }

type modelLedger struct{ *owner }

func (l modelLedger) ends() (ends []int64) {
	for p, rows := range l.stored {
		if p.table == 0 || l.flaw != "rollups are not asked" {
			ends = append(ends, slices.MaxFunc(rows, func(a, b row) int { return int(a.offset - b.offset) }).offset+1)
		}
	}
	slices.Sort(ends)
	return ends
}

func (l modelLedger) Beyond(_ context.Context, _ [16]byte, _ int32, offset int64, _ time.Time) (bool, error) {
	ends := l.ends()
	return len(ends) > 0 && slices.Max(ends) > offset && l.flaw != "commits are trusted", l.step()
}

func (l modelLedger) Logs(context.Context, int32) (logs []StoredLog, _ error) {
	if ends := l.ends(); len(ends) > 0 {
		logs = []StoredLog{{ID: topicID, Ends: ends}}
	}
	return logs, l.step()
}

func (modelLedger) Find(context.Context, []time.Time) ([]StoredRecord, error) { return nil, nil }
