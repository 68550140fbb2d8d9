package flow

import (
	"cmp"
	linked "container/list"
	"fmt"
	"maps"
	"slices"

	"github.com/weirflow/weir/schemas"
)

const (
	// The bytes that these cost beside the data.
	heldSetBytes   = 192
	heldQueueBytes = 448

	maxQueues = 4096 // of one sender

	// One datagram releases about this many flows at most. The rest come with
	// the next datagrams, so that no batch has to take all the held data at once.
	maxReleased = 50_000
)

// heldData is the records that wait, for a template or for a sampling rate.
type heldData struct {
	sets  *linked.List // of *heldSet, oldest first
	next  uint64       // the next set's serial number
	bytes int
	ready []*heldQueue
}

// heldSet is records of one data set. It never changes after the datagram that
// brought it, so one snapshot of it is enough.
type heldSet struct {
	message // without an owner, which may change while it waits
	serial  uint64
	body    window

	queue   *heldQueue
	element *linked.Element
}

// heldQueue is a sender's sets that wait for the same thing.
type heldQueue struct {
	queueKey
	sender   *exporter
	template *template  // if they wait for a rate; the id may get another meanwhile
	sets     []*heldSet // oldest first
	bytes    int
	ready    bool // the wait is over
	peak     int  // of len(sets)
}

type queueKey struct {
	templateKey
	// The rest is zero for data that waits for its template.
	layout uint64 // the template's hash
	port   uint16
	rate   rateQuery
}

func (q *heldQueue) awaitsRate() bool { return q.template != nil }

// queue finds or adds a queue. It returns nil if the sender has too many.
func (s *state) queue(sender *exporter, key queueKey, t *template) *heldQueue {
	q := sender.queues[key]
	if q == nil && len(sender.queues) < maxQueues {
		q = &heldQueue{queueKey: key, sender: sender, template: t}
		put(&sender.queues, key, q)
		sender.peakQueues = max(sender.peakQueues, len(sender.queues))
		if s.account(q, heldQueueBytes); t != nil {
			s.account(q, t.size())
		}
	}
	return q
}

func (s *state) account(q *heldQueue, bytes int) {
	q.bytes += bytes
	q.sender.heldBytes += bytes
	s.held.bytes += bytes
}

func (s *state) hold(q *heldQueue, m *message, body window) {
	h := &heldSet{message: *m, serial: s.held.next, body: slices.Clone(body)}
	h.owner = nil
	s.held.next++
	s.enqueue(q, h)
	h.element = s.held.sets.PushBack(h)
}

func (s *state) enqueue(q *heldQueue, h *heldSet) {
	h.queue, q.sets = q, append(q.sets, h)
	q.peak = max(q.peak, len(q.sets))
	s.account(q, len(h.body)+heldSetBytes)
}

// remove takes the oldest or the newest set out of its queue.
func (s *state) remove(h *heldSet) {
	q := h.queue
	if last := len(q.sets) - 1; h == q.sets[0] {
		q.sets[0], q.sets = nil, q.sets[1:]
	} else {
		q.sets[last], q.sets = nil, q.sets[:last]
	}
	s.held.sets.Remove(h.element)
	if s.account(q, -len(h.body)-heldSetBytes); len(q.sets) == 0 {
		s.account(q, -q.bytes)
		delete(q.sender.queues, q.queueKey)
	}
	// Neither a slice nor a map gives room back by itself.
	if len(q.sets) <= q.peak/2 {
		q.sets, q.peak = slices.Clone(q.sets), len(q.sets)
	}
	if e := q.sender; len(e.queues) <= e.peakQueues/2 {
		e.queues, e.peakQueues = compact(e.queues), len(e.queues)
	}
}

// all yields the sets, oldest first. The caller may remove the one that it has.
func (h *heldData) all(yield func(*heldSet) bool) {
	for e := h.sets.Front(); e != nil; {
		set, _ := e.Value.(*heldSet)
		if e = e.Next(); !yield(set) {
			return
		}
	}
}

func (h *heldData) markReady(q *heldQueue) {
	if q != nil && !q.ready {
		q.ready, h.ready = true, append(h.ready, q)
	}
}

func (d *Decoder) holdForTemplate(m *message, id uint16, body window) {
	if q := d.queue(m.sender, queueKey{templateKey: templateKey{m.kind, id, m.domain}}, nil); q != nil {
		d.hold(q, m, body)
	} else {
		d.problem(m.sender, ReasonHeldEvicted, fmt.Errorf("%s: data waits for %d templates already", m.kind, maxQueues))
	}
}

func (d *Decoder) expire(now schemas.Timestamp) {
	for h := range d.held.all {
		switch q := h.queue; {
		case now.Sub(h.time) <= d.limits.HoldTime:
			return
		case q.ready:
		case q.awaitsRate():
			d.abandon(q)
		default:
			d.drop(h, ReasonHeldExpired, fmt.Sprintf("within %v", d.limits.HoldTime))
		}
	}
}

func (d *Decoder) drop(h *heldSet, reason, when string) {
	d.remove(h)
	d.problem(h.sender, reason, fmt.Errorf("%s: template %d of domain %d did not come %s", h.kind, h.queue.id, h.domain, when))
}

// evict makes room at the cost of the largest holders. They lose their newest
// data, so that a flood does not keep replacing what checkpoints have stored.
// Records that wait only for a rate are not lost, but go on without it.
func (d *Decoder) evict(dst []schemas.Flow) []schemas.Flow {
	var senders []*exporter
	for _, e := range d.exporters {
		if e.heldBytes > 0 {
			senders = append(senders, e)
		}
	}
	slices.SortFunc(senders, newestFirst)
	// Some more goes, so that the next set does not pay for all this again.
	excess := d.held.bytes - d.limits.HeldBytes + d.limits.HeldBytes/64
	cutLargest(senders, excess, 0, func(e *exporter) int { return e.heldBytes }, func(e *exporter, level int) {
		queues := slices.SortedFunc(maps.Values(e.queues), func(a, b *heldQueue) int { return cmp.Compare(b.sets[0].serial, a.sets[0].serial) })
		cutLargest(queues, e.heldBytes-level, 0, func(q *heldQueue) int { return q.bytes }, func(q *heldQueue, level int) {
			for q.bytes > level {
				if h := q.sets[len(q.sets)-1]; q.awaitsRate() {
					dst = d.decodeHeld(dst, h, q.template)
				} else {
					d.drop(h, ReasonHeldEvicted, fmt.Sprintf("before held data filled its %d bytes, of which this sender has the most", d.limits.HeldBytes))
				}
			}
		})
	})
	return dst
}

// release decodes the sets whose wait is over, until they have given about limit
// records. Options go first, so that the flows get the rates that waited with them.
func (d *Decoder) release(dst []schemas.Flow, limit int) []schemas.Flow {
	first, firstEvent := len(dst), d.natEvents
	for _, options := range [...]bool{true, false} {
		var sets []*heldSet
		for _, q := range d.held.ready {
			sets = append(sets, q.sets...)
		}
		slices.SortFunc(sets, func(a, b *heldSet) int { return cmp.Compare(a.serial, b.serial) })
		for _, h := range sets {
			if len(dst)-first+d.natEvents-firstEvent >= limit {
				break
			}
			if t := h.readyTemplate(); t != nil && t.options == options && h == h.queue.sets[0] {
				dst = d.decodeHeld(dst, h, t)
			}
		}
	}
	d.held.ready = slices.DeleteFunc(d.held.ready, func(q *heldQueue) bool {
		q.ready = len(q.sets) > 0 && q.sets[0].readyTemplate() != nil // it may have been withdrawn again
		return !q.ready
	})
	return dst
}

func (h *heldSet) readyTemplate() *template {
	if entry := h.sender.templates[h.queue.templateKey]; entry != nil && !h.queue.awaitsRate() {
		entry.used = true
		return entry.ports.get(h.port).template
	}
	return h.queue.template
}

// owned returns the set's message, with the owner that it has now.
func (d *Decoder) owned(h *heldSet) *message {
	m := h.message
	m.owner = m.sender
	d.identify(&m, m.sender.options.Identity)
	d.identifyStream(&m)
	return &m
}

func (d *Decoder) decodeHeld(dst []schemas.Flow, h *heldSet, t *template) []schemas.Flow {
	m := d.owned(h)
	d.remove(h)
	dst, _, err := d.dataSet(dst, m, h.queue.id, t, h.body, !h.queue.awaitsRate())
	if err != nil {
		d.malformed(m, err)
	}
	return dst
}

// OldestHeld returns the earliest receive time of the held data, or 0.
func (d *Decoder) OldestHeld() (oldest schemas.Timestamp) {
	for h := range d.held.all {
		if oldest == 0 || h.time < oldest {
			oldest = h.time
		}
	}
	return oldest
}

// DiscardHeld removes the held data that was received before a time, and returns how many sets that was.
func (d *Decoder) DiscardHeld(before schemas.Timestamp) (sets int) {
	for h := range d.held.all {
		if h.time >= before {
			break
		}
		d.remove(h)
		sets++
	}
	d.held.ready = slices.DeleteFunc(d.held.ready, func(q *heldQueue) bool { return len(q.sets) == 0 })
	return sets
}
