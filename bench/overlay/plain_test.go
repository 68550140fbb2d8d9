package overlay

import (
	"bufio"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/weirflow/weir/pipelines/bench/internal/isp"
)

const frameSize = 256 << 10 // as in the overlay

// connect returns both ends of a loopback connection.
func connect(b *testing.B) (near, far net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	isp.Must(b, err)
	defer l.Close()
	near, err = net.Dial("tcp", l.Addr().String())
	isp.Must(b, err)
	far, err = l.Accept()
	isp.Must(b, err)
	b.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

var frames = sync.Pool{New: func() any { return new(make([]byte, 0, frameSize)) }}

// unrouted is the overlay's link with source routing left out. It has the same
// batches, topic table, queue and pair of goroutines at each hop. It has no
// paths: a hop sends each frame to its one neighbour, without a look inside.
//
//	frame: length(4) length of the records(4) record... topic...
type unrouted struct {
	mu     sync.Mutex
	sealed []*[]byte
	open   *[]byte
	table  []byte
	count  uint16
	batch  uint64
	topics map[string]*topicEntry
	latest *topicEntry
	idle   bool
	wake   chan struct{}
}

type topicEntry struct {
	name  string
	batch uint64
	index uint16
}

func newUnrouted(b *testing.B, conn net.Conn) *unrouted {
	u := &unrouted{topics: map[string]*topicEntry{}, latest: &topicEntry{}, wake: make(chan struct{}, 1)}
	go func() {
		for {
			frame := u.next()
			if frame == nil {
				select {
				case <-u.wake:
					continue
				case <-b.Context().Done():
					return
				}
			}
			_, _ = conn.Write(*frame) // fails only once the benchmark is over
			frames.Put(frame)
		}
	}()
	return u
}

func (u *unrouted) next() (frame *[]byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.sealed) == 0 && u.open != nil {
		u.seal()
	}
	if u.idle = len(u.sealed) == 0; !u.idle {
		frame, u.sealed = u.sealed[0], u.sealed[1:]
	}
	return frame
}

func (u *unrouted) seal() {
	binary.BigEndian.PutUint32((*u.open)[4:], uint32(len(*u.open)-8))
	*u.open = append(*u.open, u.table...)
	binary.BigEndian.PutUint32(*u.open, uint32(len(*u.open)))
	u.sealed, u.open, u.table, u.count = append(u.sealed, u.open), nil, u.table[:0], 0
}

func (u *unrouted) rouse() {
	if u.idle {
		u.idle = false
		u.wake <- struct{}{}
	}
}

func (u *unrouted) publish(topic string, payload []byte) error {
	u.mu.Lock()
	if u.latest.name != topic {
		if u.latest = u.topics[topic]; u.latest == nil {
			u.latest = &topicEntry{name: topic}
			u.topics[topic] = u.latest
		}
	}
	if u.open != nil && len(*u.open)+len(u.table)+len(payload) > frameSize-2048 {
		u.seal()
	}
	if u.open == nil {
		u.open = frames.Get().(*[]byte)
		*u.open = (*u.open)[:8]
		u.batch++
	}
	t := u.latest
	if t.batch != u.batch {
		t.batch, t.index = u.batch, u.count
		u.count++
		u.table = append(append(u.table, byte(len(topic))), topic...)
	}
	frame := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(*u.open, t.index), uint32(len(payload)))
	*u.open = append(frame, payload...)
	u.rouse()
	u.mu.Unlock()
	return nil
}

func (u *unrouted) forward(frame *[]byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.sealed = append(u.sealed, frame)
	u.rouse()
}

func readFrames(conn net.Conn, each func(*[]byte)) {
	reader := bufio.NewReader(conn)
	for {
		header, err := reader.Peek(4)
		if err != nil {
			return
		}
		frame := frames.Get().(*[]byte)
		*frame = (*frame)[:binary.BigEndian.Uint32(header)]
		if _, err := io.ReadFull(reader, *frame); err != nil {
			return
		}
		each(frame)
	}
}

func startUnrouted(b *testing.B, hops int, s *sink) publisher {
	known, topics := map[string]string{}, []string{}
	receive := func(frame *[]byte) {
		end := 8 + binary.BigEndian.Uint32((*frame)[4:])
		topics = topics[:0]
		for table := (*frame)[end:]; len(table) > 0; table = table[1+table[0]:] {
			name := table[1 : 1+table[0]]
			topic, found := known[string(name)]
			if !found {
				topic = string(name)
				known[topic] = topic
			}
			topics = append(topics, topic)
		}
		for records := (*frame)[8:end]; len(records) > 0; {
			next := 6 + binary.BigEndian.Uint32(records[2:])
			s.handle(topics[binary.BigEndian.Uint16(records)], records[6:next])
			records = records[next:]
		}
		frames.Put(frame)
	}
	var link *unrouted
	for range hops {
		near, far := connect(b)
		go readFrames(far, receive)
		link = newUnrouted(b, near)
		receive = link.forward
	}
	return link.publish
}

// framed is the least that could work: a length before each payload, through a
// buffered writer. It has no topics, no lock, and sends only when told to.
type framed struct{ *bufio.Writer }

func (f framed) publish(_ string, payload []byte) error {
	_, _ = f.Write(binary.BigEndian.AppendUint32(f.AvailableBuffer(), uint32(len(payload)))) // the next write repeats an error
	_, err := f.Write(payload)
	return err
}

func startFramed(b *testing.B, hops int, s *sink) framed {
	near, far := connect(b)
	go func() {
		for reader := bufio.NewReaderSize(far, frameSize); ; {
			header, err := reader.Peek(4)
			if err != nil {
				return
			}
			message, err := reader.Peek(4 + int(binary.BigEndian.Uint32(header)))
			if err != nil {
				return
			}
			s.handle("", message[4:])
			_, _ = reader.Discard(len(message)) // it has just been peeked at
		}
	}()
	for range hops - 1 {
		next := near
		var in net.Conn
		near, in = connect(b)
		// The wrappers keep the kernel from splicing, which nothing that reads frames could use.
		go io.CopyBuffer(struct{ io.Writer }{next}, struct{ io.Reader }{in}, make([]byte, frameSize)) //nolint:errcheck // it ends with the connection
	}
	return framed{bufio.NewWriterSize(near, frameSize)}
}
