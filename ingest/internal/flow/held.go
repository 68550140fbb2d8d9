package flow

import (
	"fmt"
	"slices"

	"github.com/weirflow/weir/schemas"
)

const (
	heldOverhead = 128 // bytes that a held set costs beside its own

	// One datagram releases about this many flows at most. The rest come with
	// the next datagrams, so that no batch has to take all the held data at once.
	maxReleased = 50_000
)

// heldSet is a data set that came before its template.
type heldSet struct {
	message // without an owner, which may change while it waits
	id      uint16
	body    window
}

func (d *Decoder) hold(m *message, id uint16, body window) {
	h := heldSet{*m, id, slices.Clone(body)}
	h.owner = nil
	d.held = append(d.held, h)
	d.account(&h, 1)
	for d.heldBytes > d.limits.HeldBytes {
		d.dropOldest(ReasonHeldEvicted, fmt.Sprintf("before %d bytes of newer data did", d.limits.HeldBytes))
	}
}

func (d *Decoder) account(h *heldSet, n int) {
	h.sender.heldSets += n
	d.heldBytes += n * (len(h.body) + heldOverhead)
}

func (d *Decoder) expire(now schemas.Timestamp) {
	for len(d.held) > 0 && now.Sub(d.held[0].time) > d.limits.HoldTime {
		d.dropOldest(ReasonHeldExpired, fmt.Sprintf("within %v", d.limits.HoldTime))
	}
}

func (d *Decoder) dropOldest(reason, when string) {
	h := &d.held[0]
	d.account(h, -1)
	d.problem(h.sender, reason, fmt.Errorf("%s: template %d of domain %d did not come %s", h.kind, h.id, h.domain, when))
	*h = heldSet{}
	d.held = d.held[1:]
}

// release decodes the held sets that now have a template. Options go first, so
// that the flows get the rates that waited with them.
func (d *Decoder) release(dst []schemas.Flow) []schemas.Flow {
	limit := len(dst) + maxReleased
	d.releasing = false
	for _, options := range [...]bool{true, false} {
		waiting := d.held[:0]
		for _, h := range d.held {
			t := h.template(h.id)
			ready := t != nil && t.options == options
			if !ready || len(dst) >= limit {
				d.releasing = d.releasing || ready
				waiting = append(waiting, h)
				continue
			}
			dst = d.decodeHeld(dst, h, t)
		}
		clear(d.held[len(waiting):])
		d.held = waiting
	}
	return dst
}

func (d *Decoder) decodeHeld(dst []schemas.Flow, h heldSet, t *template) []schemas.Flow {
	m := &h.message
	m.owner = m.sender
	d.identify(m, m.sender.options.Identity)
	d.identifyStream(m)
	dst, _, err := d.dataSet(dst, m, h.id, t, h.body)
	if err != nil {
		d.malformed(m, err)
	}
	d.account(&h, -1)
	return dst
}

// OldestHeld returns the earliest receive time of the held data, or 0.
func (d *Decoder) OldestHeld() (oldest schemas.Timestamp) {
	for i := range d.held {
		if t := d.held[i].time; i == 0 || t < oldest {
			oldest = t
		}
	}
	return oldest
}
