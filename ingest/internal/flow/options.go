package flow

import (
	"bytes"
	"cmp"
	"fmt"
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

const (
	maxText       = 512 // the longest name or description kept, in bytes
	maxSelectors  = 16  // in a selection sequence
	propertyMatch = 5   // the selectorAlgorithm of a filter
)

// NetFlow v9's scope fields have numbers of their own. These are the ones that
// stand for an element.
var netflow9Scopes = map[uint16]uint16{2: 10, 5: 145}

// optionValues gives an options record's fields by element.
type optionValues struct {
	w         window
	t         *template
	positions []field
	netflow9  bool
}

// find returns the first field that is one of the elements, best first.
func (v optionValues) find(ids ...uint16) field {
	for _, id := range ids {
		for i, s := range v.t.specs {
			if v.netflow9 && i < int(v.t.scopes) && s.id <= 5 {
				s.id = netflow9Scopes[s.id]
			}
			if s.id == id && s.enterprise == 0 && v.positions[i].size != 0 {
				return v.positions[i]
			}
		}
	}
	return field{}
}

func (v optionValues) has(ids ...uint16) bool     { return v.find(ids...).size != 0 }
func (v optionValues) uint(ids ...uint16) uint64  { return v.w.uint(v.find(ids...)) }
func (v optionValues) bytes(ids ...uint16) []byte { return v.w.bytes(v.find(ids...)) }

// optionsRecord learns from the record whose fields are at d.positions.
func (d *Decoder) optionsRecord(m *message, t *template, w window) {
	v := optionValues{w, t, d.positions, m.kind == schemas.NetFlow9}
	if m.sender.reportsIdentity() {
		d.learnIdentity(m, cmp.Or(specified(v.bytes(130)), specified(v.bytes(131))))
	}
	e, domain := m.owner, m.domain
	if v.has(149) { // the record speaks for another domain
		domain = uint32(v.uint(149))
	}
	if boot := v.uint(160); boot != 0 && d.admit(m.sender, m.sender.bootTimes[domain] != nil) {
		put(&m.sender.bootTimes, domain, m.sender.bootTimes[domain].with(m.port, boot))
	}
	d.learnSampling(m, v, domain)
	if v.has(90, 236) && v.has(234, 235) {
		d.learnVRF(e, v)
	}
	if v.has(10, 14) && v.has(82, 83) {
		// IOS XR sends the name as a description when it sends only one of them.
		d.learnInterface(e, uint32(v.uint(10, 14)), v.bytes(82, 83), v.bytes(83), 0)
	}
	e.learnName(v.bytes(300))
}

func (d *Decoder) learnSampling(m *message, v optionValues, domain uint32) {
	e, key := m.owner, v.samplerKey(domain)
	rate := rateFields{
		rate: cmp.Or(inNetworkOrder(v.uint(34)), v.uint(50)), size: v.uint(309), population: v.uint(310), probability: v.bytes(311),
		packets: v.w.systematic(v.find(305, 307), v.find(306, 308)), flows: v.w.systematic(v.find(396, 398), v.find(397, 399)),
	}.oneIn()
	if rate == 0 && key.scope == scopeSampler && v.uint(304, 390) == propertyMatch {
		key.scope, rate = scopeFilter, 1
	}
	if m.sender.announcement != rateSent && v.has(rateElements...) {
		m.sender.announcement, d.newRates = rateSent, true
	}
	if known := e.samplers.rates[key] != nil; rate > maxSamplingRate {
		d.dropImplausible(m, fmt.Errorf("an options record: %w", errRate(rate)))
	} else if rate != 0 && d.admit(e, known) {
		e.samplers.set(key, m.port, rate)
		d.newRates = d.newRates || !known
	}
	// A sequence's statistics have the same scope, and no selector.
	if !v.has(301) || !v.has(302) {
		return
	}
	var selectors []uint64
	for i, s := range v.t.specs {
		if s.id == 302 && s.enterprise == 0 {
			selectors = append(selectors, v.w.uint(v.positions[i]))
		}
	}
	key = samplerKey{scopeSequence, domain, v.uint(301)}
	if len(selectors) > maxSelectors {
		d.problem(e, ReasonOptionsLimit, fmt.Errorf("a selection sequence has %d selectors; the limit is %d", len(selectors), maxSelectors))
	} else if known := e.samplers.sequences[key]; d.admit(e, known != nil) {
		put(&e.samplers.sequences, key, known.with(m.port, selectors))
		d.newRates = d.newRates || known == nil
	}
}

// learnVRF keeps what the record leaves out: the name and the distinguisher may
// come in records of their own.
func (d *Decoder) learnVRF(e *exporter, v optionValues) {
	id := uint32(v.uint(234, 235))
	entry, known := e.vrfs[id]
	if v.has(90) {
		entry.rd = schemas.RD(v.uint(90))
	}
	if name := text(v.bytes(236)); v.has(236) && entry.name != string(name) {
		entry.name = string(name)
	}
	if d.admit(e, known) {
		put(&e.vrfs, id, entry)
		d.charge(len(entry.name))
	}
}

func (v optionValues) samplerKey(domain uint32) samplerKey {
	switch {
	case v.has(302, 48):
		return samplerKey{scopeSampler, domain, v.uint(302, 48)}
	case v.uint(10, 14) != 0:
		return samplerKey{scopeInterface, domain, v.uint(10, 14)}
	case v.has(145):
		return samplerKey{scopeTemplate, domain, v.uint(145)}
	case v.has(301):
		return samplerKey{scopeSequence, domain, v.uint(301)}
	}
	return samplerKey{scopeDomain, domain, 0}
}

// admit reports whether an entry of an options table may be set.
func (d *Decoder) admit(e *exporter, known bool) bool {
	n := len(e.samplers.rates) + len(e.samplers.sequences) + len(e.vrfs) + len(e.interfaces) + len(e.identities) + len(e.bootTimes) + len(e.abandoned)
	if known || n < d.limits.Options {
		d.charge(2*optionBytes + portBytes)
		return true
	}
	d.problem(e, ReasonOptionsLimit, fmt.Errorf("%d samplers, VRFs and interfaces are known, which is the limit", n))
	return false
}

// learnIdentity takes an address from IE 130 or 131 for the message's stream.
func (d *Decoder) learnIdentity(m *message, addr netip.Addr) {
	if !addr.IsValid() {
		return
	}
	ports := m.sender.identities[m.domain]
	unchanged := len(ports) > 0 && ports[len(ports)-1] == portValue[netip.Addr]{m.port, addr}
	if !unchanged && d.admit(m.sender, ports != nil) {
		put(&m.sender.identities, m.domain, ports.with(m.port, addr))
	}
	d.identify(m, addr)
}

// learnInterface keeps the old pointer while nothing changes, because later
// stages cache by it.
func (d *Decoder) learnInterface(e *exporter, index uint32, name, description []byte, speed uint32) {
	name, description = text(name), text(description)
	old := e.interfaces[index]
	if old != nil && old.Name == string(name) && old.Description == string(description) && old.Speed == speed {
		return
	}
	if index != 0 && d.admit(e, old != nil) {
		put(&e.interfaces, index, &schemas.Interface{Name: string(name), Description: string(description), Speed: speed})
		d.charge(len(name) + len(description))
	}
}

func (e *exporter) learnName(name []byte) {
	if name = text(name); len(name) > 0 && (e.info == nil || e.info.Name != string(name)) {
		e.info = &schemas.ExporterInfo{Name: string(name)}
	}
}

// text cuts a string at its first zero byte, after which routers leave rubbish.
func text(b []byte) []byte {
	b, _, _ = bytes.Cut(b[:min(len(b), maxText)], []byte{0})
	return b
}
