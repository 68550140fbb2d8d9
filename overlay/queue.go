package overlay

import (
	"errors"
	"time"

	"github.com/weirflow/weir/overlay/internal/wire"
)

// A link sends from its lanes in this order, so that no backlog of data delays
// a revocation, an ACK or a store.
const (
	laneControl = iota
	laneUrgent
	laneBulk
	lanes
)

var laneTypes = [lanes]wire.Type{laneUrgent: wire.TypeUrgent, laneBulk: wire.TypeBatch}

// lane is the frames that wait, and then the batch that is still being filled.
// The writer takes that batch as soon as it is free, so batches grow with load
// and no message waits for a timer.
type lane struct {
	frames []*wire.Buffer
	bytes  int
	open   wire.Builder
}

func (l *lane) push(frame *wire.Buffer) {
	l.frames = append(l.frames, frame)
	l.bytes += cap(frame.B)
}

// queue is what waits for one link.
type queue struct {
	lanes   [lanes]lane
	wake    chan struct{}
	idle    bool   // the writer waits for wake
	last    []byte // the drop frame that follows all else
	stopped bool   // nothing more is coming
}

func (q *queue) wakeWriter() {
	if q.idle {
		q.idle = false
		q.wake <- struct{}{}
	}
}

// control queues a frame that must not be lost. A link that cannot take it is closed.
func (s *sender) control(l *link, frame []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.lanes[laneControl].bytes >= max(s.limit, 2*wire.MaxBody) {
		l.abort(errors.New("the peer does not read its control frames"))
		return
	}
	l.lanes[laneControl].push(&wire.Buffer{B: frame})
	l.wakeWriter()
}

// next waits for a link's next frame. It returns nil after the last.
func (s *sender) next(l *link) *wire.Buffer {
	for {
		s.mu.Lock()
		frame := s.pop(l)
		idle := frame == nil && !l.stopped
		l.idle = idle
		s.mu.Unlock()
		if !idle {
			return frame
		}
		<-l.wake
	}
}

func (s *sender) pop(l *link) (frame *wire.Buffer) {
	for which := range l.lanes {
		lane := &l.lanes[which]
		if len(lane.frames) == 0 && lane.open.Empty() {
			continue
		}
		if len(lane.frames) == 0 {
			return lane.open.Seal(laneTypes[which])
		}
		if lane.bytes >= s.limit {
			s.room.Fire()
		}
		frame, lane.frames[0] = lane.frames[0], nil
		lane.frames, lane.bytes = lane.frames[1:], lane.bytes-cap(frame.B)
		return frame
	}
	if l.last != nil {
		frame, l.last = &wire.Buffer{B: l.last}, nil
	}
	return frame
}

// finish has a link send what is queued and then a drop, within closeGrace.
func (s *sender) finish(l *link, drop wire.Drop) {
	l.setCause(errLeaving)
	_ = l.socket.SetDeadline(time.Now().Add(closeGrace)) // fails only if it is closed already
	s.mu.Lock()
	defer s.mu.Unlock()
	l.last, l.stopped = drop.Frame(), true
	l.wakeWriter()
}

// stop lets a link's writer end once its queue is empty.
func (s *sender) stop(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	l.stopped = true
	l.wakeWriter()
}

// discard empties the data lanes of a link that has ended, and counts the loss.
func (s *sender) discard(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var batch wire.Batch
	for which := laneUrgent; which < lanes; which++ {
		lane := &l.lanes[which]
		if !lane.open.Empty() {
			lane.push(lane.open.Seal(laneTypes[which]))
		}
		for _, frame := range lane.frames {
			if batch.Parse(frame.B) == nil {
				s.counts.noPath.Add(uint64(batch.Messages()))
			}
			frame.Free()
		}
		lane.frames, lane.bytes = nil, 0
	}
}
