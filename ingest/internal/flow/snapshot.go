package flow

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

// A snapshot is this byte, then the state in the order of the functions below.
const snapshotVersion = 1

// Snapshot returns the state. Equal states give equal bytes.
func (d *Decoder) Snapshot() ([]byte, error) {
	c := &codec{b: []byte{snapshotVersion}}
	d.codeState(c, &d.state)
	return c.b, c.err
}

// Restore replaces the state with a snapshot's, or fails and changes nothing.
func (d *Decoder) Restore(b []byte) error {
	if len(b) == 0 {
		return errors.New("the decoder snapshot is empty")
	}
	if b[0] != snapshotVersion {
		return fmt.Errorf("the decoder snapshot has version %d, and this release reads %d", b[0], snapshotVersion)
	}
	c, s := &codec{b: b[1:], reading: true}, state{exporters: map[exporterKey]*exporter{}}
	d.codeState(c, &s)
	if c.check(len(c.b) == 0, "bytes follow its end"); c.err != nil {
		return fmt.Errorf("the decoder snapshot is damaged: %w", c.err)
	}
	d.state, d.last = s, nil
	for _, e := range d.exporters {
		for key, ports := range e.samplers.rates {
			e.samplers.count(key, ports[len(ports)-1].value, 1)
		}
	}
	for i := range d.held {
		d.account(&d.held[i], 1)
	}
	return nil
}

func (d *Decoder) codeState(c *codec, s *state) {
	number(c, &s.lastSweep)
	c.flag(&s.releasing)
	table(c, &s.exporters, func(key *exporterKey, e **exporter) {
		if key.code(c); c.reading {
			*e = d.newExporter(*key)
		}
		d.codeSender(c, *e)
		(*e).codeIdentity(c)
	})
	list(c, &s.held, func(h *heldSet) {
		var key exporterKey
		if !c.reading {
			key = h.sender.exporterKey
		}
		key.code(c)
		h.sender = s.exporters[key]
		number(c, &h.time)
		number(c, &h.shift)
		number(c, &h.kind)
		number(c, &h.port)
		number(c, &h.domain)
		number(c, &h.exported)
		number(c, &h.uptime)
		number(c, &h.id)
		blob(c, &h.body)
		c.check(h.sender != nil && len(h.body) > lead, "held data has no exporter or no bytes")
	})
}

func (k *exporterKey) code(c *codec) {
	blob(c, &k.site)
	c.addr(&k.addr)
}

func (d *Decoder) codeSender(c *codec, e *exporter) {
	number(c, &e.seen)
	number(c, &e.definitions)
	table(c, &e.templates, func(key *templateKey, entry **templateEntry) {
		number(c, &key.kind)
		number(c, &key.domain)
		number(c, &key.id)
		number(c, &pointee(entry).defined)
		ports(c, &(*entry).ports, func(t **template) { d.codeTemplate(c, t) })
	})
	table(c, &e.identities, func(domain *uint32, addrs *byPort[netip.Addr]) {
		number(c, domain)
		ports(c, addrs, c.addr)
	})
	table(c, &e.bootTimes, func(domain *uint32, times *byPort[uint64]) {
		number(c, domain)
		ports(c, times, func(t *uint64) { number(c, t) })
	})
}

// codeTemplate stores only the definition, so a plan is always this release's
// and this config's.
func (d *Decoder) codeTemplate(c *codec, t **template) {
	def := &pointee(t).definition
	c.flag(&def.options)
	number(c, &def.scopes)
	list(c, &def.specs, func(s *spec) {
		number(c, &s.enterprise)
		number(c, &s.id)
		number(c, &s.length)
	})
	if c.reading && c.err == nil {
		*t, c.err = newTemplate(*def, d.custom)
	}
}

func (k *samplerKey) code(c *codec) {
	number(c, &k.scope)
	number(c, &k.domain)
	number(c, &k.id)
}

func (e *exporter) codeIdentity(c *codec) {
	table(c, &e.samplers.rates, func(key *samplerKey, rates *byPort[uint32]) {
		key.code(c)
		ports(c, rates, func(rate *uint32) { number(c, rate) })
	})
	table(c, &e.samplers.sequences, func(key *samplerKey, sequences *byPort[[]uint64]) {
		key.code(c)
		ports(c, sequences, func(selectors *[]uint64) { list(c, selectors, func(id *uint64) { number(c, id) }) })
	})
	table(c, &e.vrfs, func(id *uint32, rd *schemas.RD) {
		number(c, id)
		number(c, rd)
	})
	table(c, &e.interfaces, func(index *uint32, i **schemas.Interface) {
		number(c, index)
		blob(c, &pointee(i).Name)
		blob(c, &(*i).Description)
		number(c, &(*i).Speed)
	})
	table(c, &e.updates, func(slot *uint32, u *firewallUpdate) {
		number(c, slot)
		for _, n := range [...]*uint64{&u.id, &u.last[0], &u.last[1], &u.total[0], &u.total[1]} {
			number(c, n)
		}
	})
	named := e.info != nil
	if c.flag(&named); named {
		blob(c, &pointee(&e.info).Name)
	}
}

func ports[T any](c *codec, l *byPort[T], value func(*T)) {
	list(c, l, func(v *portValue[T]) {
		number(c, &v.port)
		value(&v.value)
	})
	c.check(len(*l) > 0, "an entry has no source port")
}
