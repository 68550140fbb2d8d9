package flow

import (
	"cmp"
	"fmt"

	"github.com/weirflow/weir/schemas"
)

// NetFlow v9 (RFC 3954) and IPFIX (RFC 7011) differ in their headers and
// templates. Both are a series of sets.
const (
	netflow9HeaderLen = 20
	ipfixHeaderLen    = 16
	setHeaderLen      = 4

	netflow9TemplateSet = 0
	netflow9OptionsSet  = 1
	ipfixTemplateSet    = 2
	ipfixOptionsSet     = 3
	firstDataSet        = 256
)

func (d *Decoder) netflow9(dst []schemas.Flow, m *message, b []byte) ([]schemas.Flow, error) {
	if len(b) < netflow9HeaderLen {
		return dst, errHeader(len(b), netflow9HeaderLen)
	}
	// The header's count is not used: vendors disagree on what it counts.
	m.uptime, m.exported, m.domain = be.Uint32(b[4:]), m.shifted(unixSeconds(be.Uint32(b[8:]))), be.Uint32(b[16:])
	m.progress = m.uptime
	dst, _, err := d.sets(dst, m, b, netflow9HeaderLen)
	d.observe(m.owner, sequenceKey{stream: m.stream}, be.Uint32(b[12:]), 1, true)
	return dst, err
}

func (d *Decoder) ipfix(dst []schemas.Flow, m *message, b []byte) ([]schemas.Flow, error) {
	var first error
	for {
		if len(b) < ipfixHeaderLen {
			return dst, errHeader(len(b), ipfixHeaderLen)
		}
		length := int(be.Uint16(b[2:]))
		if length < ipfixHeaderLen || length > len(b) {
			first = fmt.Errorf("the header's length is %d, and the datagram has %d bytes", length, len(b))
			length = len(b)
		}
		m.exported, m.progress, m.domain = m.shifted(unixSeconds(be.Uint32(b[4:]))), be.Uint32(b[8:]), be.Uint32(b[12:])
		var records int
		var err error
		dst, records, err = d.sets(dst, m, b[:length], ipfixHeaderLen)
		first = cmp.Or(first, err)
		d.observe(m.owner, sequenceKey{stream: m.stream}, m.progress, uint32(records), records >= 0 && first == nil)
		if b = b[length:]; Sniff(b) != schemas.IPFIX {
			if first == nil && !allZero(b) {
				first = fmt.Errorf("%d bytes follow the header's length of %d", len(b), length)
			}
			return dst, first
		}
	}
}

// sets decodes the sets from b[at:]. A bad set spoils only itself, unless its
// length is at fault. The count of data records is -1 if some were held.
func (d *Decoder) sets(dst []schemas.Flow, m *message, b []byte, at int) (_ []schemas.Flow, records int, first error) {
	d.identifyStream(m)
	held, withdrawals := false, 0
	for len(b)-at >= setHeaderLen {
		id, length := be.Uint16(b[at:]), int(be.Uint16(b[at+2:]))
		if length < setHeaderLen {
			break
		}
		if length > len(b)-at {
			first = cmp.Or(first, fmt.Errorf("set %d claims %d of %d bytes", id, length, len(b)-at))
			length = len(b) - at
		}
		body := window(b[at+setHeaderLen-lead : at+length])
		at += length

		var n int
		var err error
		if id < firstDataSet {
			err = d.templateSet(m, id, body[lead:], &withdrawals)
		} else if t := m.template(id); t != nil {
			dst, n, err = d.dataSet(dst, m, id, t, body, true)
		} else if len(body) > lead {
			d.holdForTemplate(m, id, body)
			held = true
		}
		records, first = records+n, cmp.Or(first, err)
	}
	if rest := b[at:]; first == nil && !allZero(rest) { // Palo Alto pads with zeros
		first = fmt.Errorf("the set header at byte %d reads %#x, which gives no length", at, rest[:min(len(rest), setHeaderLen)])
	}
	if held {
		records = -1
	}
	return dst, records, first
}

// identifyStream sets the owner to the address that this stream last reported.
func (d *Decoder) identifyStream(m *message) {
	if m.sender.reportsIdentity() {
		d.identify(m, m.sender.identities[m.domain].get(m.port))
	}
}

// dataSet decodes the records of one set, and counts them. If mayWait is set,
// those whose sampling rate is still to come are held.
func (d *Decoder) dataSet(dst []schemas.Flow, m *message, id uint16, t *template, w window, mayWait bool) (_ []schemas.Flow, n int, err error) {
	if t.plan == nil {
		t.compile(m.kind, d.config.Custom)
	}
	r := recordReader{Decoder: d, m: m, t: t, id: id, l: &t.layout, firstSerial: d.held.next}
	r.mayWait = mayWait && d.config.AwaitRates && m.time >= d.awaitsFrom
	dst, n, err = r.records(dst, w)
	if d.held.next != r.firstSerial {
		r.trimHeld()
	}
	if d.newRates {
		d.newRates = false
		d.wakeRateQueues(m.sender)
	}
	return dst, n, err
}

func (r *recordReader) records(dst []schemas.Flow, w window) (_ []schemas.Flow, n int, err error) {
	d, m, t, id := r.Decoder, r.m, r.t, r.id
	if t.variable {
		r.l = &d.layout
		r.l.slots = t.layout.slots
		r.l.custom = append(r.l.custom[:0], t.layout.custom...)
	}
	for ; len(w)-lead >= t.minLen; n++ {
		if len(w)-lead < 4 && n > 0 && allZero(w[lead:]) {
			break // padding
		}
		r.length = t.minLen
		if t.variable || t.options {
			if d.positions, r.length, err = t.measure(d.positions[:0], w[lead:]); err != nil {
				return dst, n, fmt.Errorf("set %d, record %d: %w", id, n+1, err)
			}
		}
		if t.options {
			d.optionsRecord(m, t, w)
		} else {
			if t.variable {
				r.l.place(t.bindings, d.positions)
			}
			dst = r.flows(dst, w)
		}
		w = w[r.length:]
	}
	// Padding aligns to 4 or 8 bytes, and not every exporter clears it.
	if rest := w[lead:]; len(rest) >= 8 && !allZero(rest) {
		return dst, n, fmt.Errorf("set %d, record %d: it has %d of %d bytes", id, n+1, len(rest), t.minLen)
	}
	return dst, n, nil
}
