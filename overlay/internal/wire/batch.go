package wire

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/weirflow/weir/overlay/internal/codec"
)

// A batch's body is
//
//	length of the runs(4) runs topic-table path-table
//	run:    path index(2) length of the records(4) records
//	record: topic index(2) length(4) payload
//	topic:  length(2) name
//
// The tables come last. So a publisher writes each payload straight into the
// frame, and a hop rewrites the path table in place and sends the same buffer on.
const (
	runsStart = HeaderLen + 4
	itemLen   = 6 // the header of a run or a record

	batchSize  = 256 << 10
	fullSize   = batchSize - 2*codec.MaxTopic // leaves room for the last record's entries
	maxEntries = 1 << 16                      // in a table; a full batch has fewer records
)

// Entry is a topic or an encoded route that remembers its place in a builder's
// table, which saves a lookup for each message. Use it with one builder only.
type Entry struct {
	Text  string
	batch uint64
	index uint16
}

type table struct {
	count int
	texts []byte
}

func (t *table) number(e *Entry, batch uint64) {
	e.batch, e.index = batch, uint16(t.count)
	t.count++
}

func (t *table) addTopic(e *Entry, batch uint64) {
	t.number(e, batch)
	t.texts = append(t.texts, byte(len(e.Text)>>8), byte(len(e.Text)))
	t.texts = append(t.texts, e.Text...)
}

func (t *table) moveTo(b []byte) []byte {
	b = append(codec.AppendUint(b, t.count), t.texts...)
	t.count, t.texts = 0, t.texts[:0]
	return b
}

// Builder makes batches, one after another. Its zero value is ready.
type Builder struct {
	frame         []byte
	path          *Entry // of the open run
	run           int    // where that run starts
	batch         uint64
	topics, paths table
	buffer        *Buffer
}

// Empty reports whether there is nothing to seal.
func (b *Builder) Empty() bool { return b.path == nil }

// Fits reports whether the batch has room for a payload of n bytes.
func (b *Builder) Fits(n int) bool {
	return len(b.frame)+len(b.topics.texts)+len(b.paths.texts)+n < fullSize || b.path == nil
}

// Add appends a record, and returns its n bytes of payload for the caller to fill.
func (b *Builder) Add(path, topic *Entry, n int) []byte {
	if path != b.path {
		b.startRun(path, n)
	}
	if topic.batch != b.batch {
		b.topics.addTopic(topic, b.batch)
	}
	at := len(b.frame)
	b.frame = slices.Grow(b.frame, itemLen+n)[:at+itemLen+n]
	record := b.frame[at:]
	binary.BigEndian.PutUint32(record[2:], uint32(n))
	binary.BigEndian.PutUint16(record, topic.index)
	return record[itemLen:]
}

// Extend is a quicker Add for a record that continues the open run. It returns
// false, and has done nothing, for any other or if the batch is full.
func (b *Builder) Extend(path, topic *Entry, payload []byte) bool {
	at := len(b.frame)
	end := at + itemLen + len(payload)
	if path != b.path || end+len(b.topics.texts)+len(b.paths.texts) >= fullSize {
		return false
	}
	if topic.batch != b.batch {
		b.topics.addTopic(topic, b.batch)
	}
	b.frame = b.frame[:end]
	record := b.frame[at:end]
	binary.BigEndian.PutUint32(record[2:], uint32(len(payload)))
	binary.BigEndian.PutUint16(record, topic.index)
	copy(record[itemLen:], payload) // last, so that no register is saved across it
	return true
}

func (b *Builder) startRun(path *Entry, n int) {
	if b.path == nil {
		b.batch++
		b.buffer = NewBuffer(max(batchSize, n+2*codec.MaxTopic))
		b.frame = b.buffer.B[:runsStart]
	} else {
		b.endRun()
	}
	if path.batch != b.batch {
		b.paths.number(path, b.batch)
		b.paths.texts = codec.AppendText(b.paths.texts, path.Text)
	}
	b.path, b.run = path, len(b.frame)
	b.frame = append(binary.BigEndian.AppendUint16(b.frame, path.index), 0, 0, 0, 0)
}

func (b *Builder) endRun() {
	binary.BigEndian.PutUint32(b.frame[b.run+2:], uint32(len(b.frame)-b.run-itemLen))
}

// Seal returns the batch as a frame, and leaves the builder empty.
func (b *Builder) Seal(t Type) *Buffer {
	b.endRun()
	b.frame[0] = byte(t)
	binary.BigEndian.PutUint32(b.frame[HeaderLen:], uint32(len(b.frame)-runsStart))
	sealed := b.buffer
	sealed.B = Finish(b.paths.moveTo(b.topics.moveTo(b.frame)))
	b.frame, b.path, b.buffer = nil, nil, nil
	return sealed
}

// Run is a batch's consecutive records that share a path.
type Run struct {
	Path    int
	Count   int
	Records []byte
}

// RecordAt reads the record at an offset in the Records of a parsed run, and
// returns the offset of the next.
func RecordAt(records []byte, at int) (topic int, payload []byte, next int) {
	head := (*[itemLen]byte)(records[at : at+itemLen])
	next = at + itemLen + int(binary.BigEndian.Uint32(head[2:]))
	return int(binary.BigEndian.Uint16(head[:])), records[at+itemLen : next : next], next
}

// NextTopic splits the first topic off the Topics of a parsed batch.
func NextTopic(topics []byte) (topic, rest []byte) {
	end := 2 + int(binary.BigEndian.Uint16(topics))
	return topics[2:end], topics[end:]
}

// Batch is a parsed frame, which it aliases. Reusing one saves all allocation.
type Batch struct {
	Topics []byte // for NextTopic
	Paths  [][]byte
	Runs   []Run

	frame             []byte
	topicsAt, pathsAt int
}

// Parse reads a frame, header included. It checks every length and index, and
// looks at no payload.
func (b *Batch) Parse(frame []byte) error {
	if len(frame) < runsStart {
		return fmt.Errorf("%w: a batch is cut off", codec.ErrMalformed)
	}
	runsLen := int64(binary.BigEndian.Uint32(frame[HeaderLen:]))
	if runsLen > int64(len(frame)-runsStart) {
		return fmt.Errorf("%w: a batch claims %d of %d bytes", codec.ErrMalformed, runsLen, len(frame)-runsStart)
	}
	b.frame, b.topicsAt = frame, runsStart+int(runsLen)
	b.Paths, b.Runs = b.Paths[:0], b.Runs[:0]
	r := codec.NewReader(frame[b.topicsAt:])
	topics := r.Count("topic count", maxEntries)
	table := r.Rest()
	size := tableSize(table, topics)
	if err := r.Close(); err != nil || size < 0 {
		return fmt.Errorf("%w: the topic table is cut off, or has too much in it", codec.ErrMalformed)
	}
	b.Topics, b.pathsAt = table[:size], len(frame)-len(table)+size
	r = codec.NewReader(table[size:])
	for range r.Count("path count", maxEntries) {
		b.Paths = append(b.Paths, r.Bytes("path", maxRoute))
	}
	if err := r.Close(); err != nil {
		return err
	}
	for runs := frame[runsStart:b.topicsAt]; len(runs) > 0; {
		if !validItem(runs, len(b.Paths)) {
			return invalidItem(runs, len(b.Paths), "path")
		}
		path, records, next := RecordAt(runs, 0)
		count, rest := countRecords(records, topics)
		if len(rest) > 0 {
			return invalidItem(rest, topics, "topic")
		}
		b.Runs, runs = append(b.Runs, Run{path, count, records}), runs[next:]
	}
	return nil
}

// tableSize returns the length of the topics that b starts with, or -1.
func tableSize(b []byte, topics int) (size int) {
	for range topics {
		if size+2 > len(b) {
			return -1
		}
		n := int(binary.BigEndian.Uint16(b[size:]))
		if size += 2 + n; n > codec.MaxTopic || size > len(b) {
			return -1
		}
	}
	return size
}

// countRecords counts valid records, and returns what follows them.
func countRecords(records []byte, topics int) (count int, rest []byte) {
	for validItem(records, topics) {
		// While the size repeats, the next record's place does not wait on a load.
		size := binary.BigEndian.Uint32(records[2:])
		at, step := 0, itemLen+int(size)
		for last := len(records) - step; at <= last; at += step {
			head := (*[itemLen]byte)(records[at : at+itemLen])
			if binary.BigEndian.Uint32(head[2:]) != size || int(binary.BigEndian.Uint16(head[:])) >= topics {
				break
			}
			count++
		}
		records = records[at:]
	}
	return count, records
}

// validItem reports whether b starts with a whole run or record whose index is in its table.
func validItem(b []byte, entries int) bool {
	return len(b) >= itemLen && int(binary.BigEndian.Uint16(b)) < entries &&
		int64(binary.BigEndian.Uint32(b[2:])) <= int64(len(b)-itemLen)
}

func invalidItem(b []byte, entries int, name string) error {
	if len(b) >= itemLen && int(binary.BigEndian.Uint16(b)) >= entries {
		return fmt.Errorf("%w: %s index %d in a table of %d", codec.ErrMalformed, name, binary.BigEndian.Uint16(b), entries)
	}
	return fmt.Errorf("%w: a record is cut off", codec.ErrMalformed)
}

// Reroute replaces each path with the route of the same index, in the parsed
// frame's own memory, and returns that frame. The Batch must not be used afterwards.
func (b *Batch) Reroute(routes []string) []byte {
	return Finish(codec.AppendList(b.frame[:b.pathsAt], routes))
}

// Split copies into a new frame the runs whose path has a route at its index.
func (b *Batch) Split(routes []string) *Buffer {
	var kept []string
	index := make([]uint16, len(routes))
	for i, route := range routes {
		if route != "" {
			index[i], kept = uint16(len(kept)), append(kept, route)
		}
	}
	size := runsStart + len(b.frame) - b.topicsAt
	for _, run := range b.Runs {
		if routes[run.Path] != "" {
			size += itemLen + len(run.Records)
		}
	}
	buffer := NewBuffer(size)
	frame := append(buffer.B, b.frame[:runsStart]...)
	for _, run := range b.Runs {
		if routes[run.Path] != "" {
			frame = binary.BigEndian.AppendUint16(frame, index[run.Path])
			frame = append(binary.BigEndian.AppendUint32(frame, uint32(len(run.Records))), run.Records...)
		}
	}
	binary.BigEndian.PutUint32(frame[HeaderLen:], uint32(len(frame)-runsStart))
	buffer.B = Finish(codec.AppendList(append(frame, b.frame[b.topicsAt:b.pathsAt]...), kept))
	return buffer
}

// Messages counts the batch's records.
func (b *Batch) Messages() (n int) {
	for _, run := range b.Runs {
		n += run.Count
	}
	return n
}
