package flow

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/weirflow/weir/schemas"
)

// Records wait for a sampling rate only where there is a sign that one will come:
// they name a sampler, or their sender has sent the template of an options record
// with a rate, but not yet the record. Many exporters do not sample at all.

// announcement is how far a sender has come with options records that hold a rate.
type announcement uint8

// The numbers are stored in snapshots.
const (
	rateUnannounced announcement = iota
	rateDue
	rateSent
)

// awaited names what a query waits for.
func (q rateQuery) awaited(kind schemas.FlowType, domain uint32) samplerKey {
	switch {
	case q.hasSequence:
		return samplerKey{scopeSequence, domain, q.sequence}
	case q.sampler != 0, q.hasSampler && kind == schemas.IPFIX: // in NetFlow, IOS gives 0 for traffic that it does not sample
		return samplerKey{scopeSampler, domain, q.sampler}
	}
	return samplerKey{scopeDomain, domain, 0}
}

// optionsRate returns the rate that options records give, and whether a better
// answer is to be expected.
func (m *message) optionsRate(q rateQuery) (rate uint32, expected bool) {
	rate, guessed := m.owner.samplers.find(m.stream, q)
	if rate == 0 && m.owner != m.sender { // options that came before the identity was known
		rate, guessed = m.sender.samplers.find(m.stream, q)
	}
	if rate != 0 && !guessed || m.owner.options.SamplingRate != 0 {
		return rate, false
	}
	key := q.awaited(m.kind, m.domain)
	return rate, (key.scope != scopeDomain || m.sender.announcement == rateDue) && !m.sender.abandoned[key]
}

// holdForRate holds the record that starts w, and reports whether it could.
func (r *recordReader) holdForRate(w window) bool {
	m := r.m
	q := r.queue(m.sender, queueKey{templateKey{m.kind, r.id, m.domain}, r.t.hash, m.port, r.query}, r.t)
	if q == nil {
		return false
	}
	if n := len(q.sets); n > 0 && q.sets[n-1].serial >= r.firstSerial { // of this same data set
		q.sets[n-1].body = append(q.sets[n-1].body, w[lead:lead+r.length]...)
		r.account(q, r.length)
	} else {
		r.hold(q, m, w[:lead+r.length])
	}
	return true
}

// trimHeld frees the spare room that appending has left in this data set's held records.
func (r *recordReader) trimHeld() {
	for e := r.held.sets.Back(); e != nil; e = e.Prev() {
		h, _ := e.Value.(*heldSet)
		if h.serial < r.firstSerial {
			return
		}
		h.body = slices.Clone(h.body)
	}
}

// wakeRateQueues ends the wait of a sender's records whose rate has come.
func (d *Decoder) wakeRateQueues(sender *exporter) {
	for _, q := range sender.rateQueues() {
		if _, expected := d.owned(q.sets[0]).optionsRate(q.rate); !expected {
			d.held.markReady(q)
		}
	}
}

// rateQueues lists the queues that still wait for a rate, oldest first.
func (e *exporter) rateQueues() []*heldQueue {
	queues := slices.DeleteFunc(slices.Collect(maps.Values(e.queues)), func(q *heldQueue) bool { return q.ready || !q.awaitsRate() })
	slices.SortFunc(queues, func(a, b *heldQueue) int { return cmp.Compare(a.sets[0].serial, b.sets[0].serial) })
	return queues
}

// abandon gives up on a rate, for later records too.
func (d *Decoder) abandon(q *heldQueue) {
	if key := q.rate.awaited(q.kind, q.domain); d.admit(q.sender, q.sender.abandoned[key]) {
		put(&q.sender.abandoned, key, true)
	}
	d.held.markReady(q)
	d.wakeRateQueues(q.sender)
}

// overdue yields the queues that have waited for a rate for longer than the hold time.
func (d *Decoder) overdue(now schemas.Timestamp) iter.Seq[*heldQueue] {
	return func(yield func(*heldQueue) bool) {
		for h := range d.held.all {
			if now.Sub(h.time) <= d.limits.HoldTime || h.queue.awaitsRate() && !yield(h.queue) {
				return
			}
		}
	}
}

// Overdue reports whether a tick at a time would release flows.
func (d *Decoder) Overdue(now schemas.Timestamp) bool {
	for range d.overdue(now) {
		return true
	}
	return false
}

// tick ends the waits for a rate that are overdue. Data without a template stays,
// since a relay that is behind may still bring that.
func (d *Decoder) tick(dst []schemas.Flow, now schemas.Timestamp) []schemas.Flow {
	for q := range d.overdue(now) {
		if !q.ready {
			d.abandon(q)
		}
	}
	return d.release(dst, maxReleased)
}

// Flush appends the flows that wait only for a sampling rate, or for their turn
// to be released.
func (d *Decoder) Flush(dst []schemas.Flow) []schemas.Flow {
	d.resetScratch(dst)
	for range 2 { // what a template releases may go on to wait for a rate
		for h := range d.held.all {
			if h.queue.awaitsRate() {
				d.held.markReady(h.queue)
			}
		}
		dst = d.release(dst, math.MaxInt)
	}
	return dst
}
