package flow

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// A snapshot is this byte, then the held sets, then the state in the order of the
// functions below. Version 1 had the held sets last, and none of what is coded
// only "if c.version > 1". Version 3 adds the exporters' sequence numbers.
const snapshotVersion = 3

// The release that wrote version 1 did not wait for rates, and may have stored
// flows from a little after its last snapshot. Held now, they would be stored twice.
const upgradeTime = 2 * time.Minute

// Snapshot returns the state, without the data of the held sets whose serial
// numbers are below since. Equal states give equal bytes.
func (d *Decoder) Snapshot(since uint64) ([]byte, error) {
	c := &codec{b: []byte{snapshotVersion}, version: snapshotVersion}
	var sets []*heldSet
	for h := range d.held.all {
		if h.serial >= since {
			sets = append(sets, h)
		}
	}
	codeHeldSets(c, &sets)
	d.codeState(c, &d.state, nil)
	return c.b, c.err
}

// Held returns the next held set's serial number, and the size of those there are.
func (d *Decoder) Held() (next uint64, bytes int) { return d.held.next, d.held.bytes }

// Restore replaces the state with the last snapshot's, or fails and changes
// nothing. The earlier ones supply the held data that it leaves out.
func (d *Decoder) Restore(snapshots ...[]byte) error {
	var c *codec
	held := map[uint64]*heldSet{}
	for _, b := range snapshots {
		if len(b) == 0 {
			return errors.New("the decoder snapshot is empty")
		}
		if b[0] == 0 || b[0] > snapshotVersion {
			return fmt.Errorf("the decoder snapshot has version %d, and this release reads up to %d", b[0], snapshotVersion)
		}
		var sets []*heldSet
		if c = (&codec{b: b[1:], reading: true, version: b[0]}); c.version > 1 {
			codeHeldSets(c, &sets)
		}
		for _, h := range sets {
			held[h.serial] = h
		}
		if c.err != nil {
			break
		}
	}
	s := newState()
	d.codeState(c, &s, held)
	if c.check(len(c.b) == 0, "bytes follow its end"); c.err != nil {
		return fmt.Errorf("the decoder snapshot is damaged: %w", c.err)
	}
	s.index()
	d.state, d.last = s, nil
	return nil
}

// index builds what a snapshot leaves out because it follows from the rest.
func (s *state) index() {
	var sets []*heldSet
	for _, e := range s.exporters {
		for key, ports := range e.samplers.rates {
			e.samplers.count(key, ports[len(ports)-1].value, 1)
		}
		for _, q := range e.queues {
			if sets = append(sets, q.sets...); q.ready {
				s.held.ready = append(s.held.ready, q)
			}
		}
	}
	slices.SortFunc(sets, func(a, b *heldSet) int { return cmp.Compare(a.serial, b.serial) })
	for _, h := range sets {
		h.element = s.held.sets.PushBack(h)
	}
}

func (d *Decoder) codeState(c *codec, s *state, held map[uint64]*heldSet) {
	var releasing bool
	if number(c, &s.lastSweep); c.version > 1 {
		number(c, &s.arrivals)
		number(c, &s.charged)
		number(c, &s.awaitsFrom)
		number(c, &s.held.next)
	} else {
		c.flag(&releasing)
	}
	if c.version > 2 {
		number(c, &s.streams)
	}
	table(c, &s.exporters, func(key *exporterKey, e **exporter) {
		if key.code(c); c.reading {
			*e = d.newExporter(*key)
		}
		(*e).codeSender(c)
		(*e).codeIdentity(c)
		if c.check(!c.reading || s.exporters[*key] == nil, "an exporter is there twice"); c.err != nil {
			return
		}
		if c.version > 1 {
			(*e).codeCounters(c)
			s.codeQueues(c, *e, held)
		} else {
			s.upgrade(*e)
		}
		if c.version > 2 {
			(*e).sequences.code(c)
		}
	})
	if c.version == 1 {
		s.readHeldVersion1(c, releasing)
	}
}

// upgrade gives an exporter from version 1 what that lacks.
func (s *state) upgrade(e *exporter) {
	s.arrivals++
	e.serial, e.productive = s.arrivals, true
	s.charge(e.size())
	s.awaitsFrom = max(s.awaitsFrom, e.seen.Add(upgradeTime))
}

func (s *state) readHeldVersion1(c *codec, releasing bool) {
	for n := c.length(0); n > 0 && c.err == nil; n-- {
		var key exporterKey
		var id uint16
		h := &heldSet{serial: s.held.next}
		s.held.next++
		key.code(c)
		h.code(c)
		number(c, &id)
		blob(c, &h.body)
		h.sender = s.exporters[key]
		if c.check(h.sender != nil && len(h.body) > lead, "held data has no exporter or no bytes"); c.err != nil {
			return
		}
		if q := s.queue(h.sender, queueKey{templateKey: templateKey{h.kind, id, h.domain}}, nil); q != nil {
			q.ready = releasing
			s.enqueue(q, h)
		}
	}
}

func (m *message) code(c *codec) {
	number(c, &m.time)
	number(c, &m.shift)
	number(c, &m.kind)
	number(c, &m.port)
	number(c, &m.domain)
	number(c, &m.exported)
	if number(c, &m.uptime); c.version > 1 {
		c.flag(&m.imported)
	}
}

func codeHeldSets(c *codec, sets *[]*heldSet) {
	list(c, sets, func(h **heldSet) {
		number(c, &pointee(h).serial)
		(*h).code(c)
		blob(c, &(*h).body)
		c.check(len((*h).body) > lead, "held data has no bytes")
	})
}

// codeQueues names each queue's sets by the steps between their serial numbers.
// Reading takes them out of held.
func (s *state) codeQueues(c *codec, e *exporter, held map[uint64]*heldSet) {
	var queues []*heldQueue
	if !c.reading {
		queues = slices.SortedFunc(maps.Values(e.queues), func(a, b *heldQueue) int { return cmp.Compare(a.sets[0].serial, b.sets[0].serial) })
	}
	list(c, &queues, func(p **heldQueue) {
		q := pointee(p)
		q.code(c)
		c.flag(&q.ready)
		awaitsRate := q.awaitsRate()
		if c.flag(&awaitsRate); awaitsRate {
			q.codeRateWait(c)
		}
		var steps []uint64
		var serial uint64
		for _, h := range q.sets {
			steps, serial = append(steps, h.serial-serial), h.serial
		}
		if list(c, &steps, func(step *uint64) { number(c, step) }); !c.reading {
			return
		}
		if c.check(len(steps) > 0 && e.queues[q.queueKey] == nil && len(e.queues) < maxQueues, "a queue of held data is empty or one too many"); c.err != nil {
			return
		}
		restored := s.queue(e, q.queueKey, q.template)
		restored.ready = q.ready
		for _, step := range steps {
			h := held[serial+step]
			if c.check(h != nil && serial+step >= serial && h.serial < s.held.next, "it lacks held data that an earlier snapshot has"); c.err != nil {
				return
			}
			serial, h.sender = h.serial, e
			delete(held, serial)
			s.enqueue(restored, h)
		}
	})
}

func (q *heldQueue) codeRateWait(c *codec) {
	number(c, &q.port)
	number(c, &q.rate.sampler)
	number(c, &q.rate.sequence)
	number(c, &q.rate.iface)
	number(c, &q.rate.template)
	c.flag(&q.rate.hasSampler)
	c.flag(&q.rate.hasSequence)
	if codeTemplate(c, &q.template); c.reading && c.err == nil {
		q.layout = q.template.hash
	}
}

func (k *templateKey) code(c *codec) {
	number(c, &k.kind)
	number(c, &k.domain)
	number(c, &k.id)
}

func (k *exporterKey) code(c *codec) {
	blob(c, &k.site)
	if c.addr(&k.addr); c.version > 1 {
		c.flag(&k.imported)
	}
}

func (e *exporter) codeSender(c *codec) {
	number(c, &e.seen)
	number(c, &e.definitions)
	table(c, &e.templates, func(key *templateKey, entry **templateEntry) {
		key.code(c)
		pointee(entry).code(c, e.seen)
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

func (e *templateEntry) code(c *codec, senderSeen schemas.Timestamp) {
	if number(c, &e.defined); c.version > 1 {
		c.flag(&e.used)
	} else {
		e.used = true
	}
	ports(c, &e.ports, func(use *templateUse) {
		if codeTemplate(c, &use.template); c.version > 1 {
			number(c, &use.seen)
			number(c, &use.progress)
		} else {
			use.seen = senderSeen
		}
		if c.reading && c.err == nil {
			use.template = sameTemplate(e.ports, use.definition)
		}
	})
}

// codeTemplate stores only the definition, so a plan is always this release's
// and this config's.
func codeTemplate(c *codec, t **template) {
	def := &pointee(t).definition
	c.flag(&def.options)
	number(c, &def.scopes)
	list(c, &def.specs, func(s *spec) {
		number(c, &s.enterprise)
		number(c, &s.id)
		number(c, &s.length)
	})
	if c.reading && c.err == nil {
		*t, c.err = newTemplate(*def)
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
	table(c, &e.vrfs, func(id *uint32, v *vrf) {
		number(c, id)
		if number(c, &v.rd); c.version > 1 {
			blob(c, &v.name)
		}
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

// codeCounters codes what version 2 has added to an exporter.
func (e *exporter) codeCounters(c *codec) {
	number(c, &e.serial)
	number(c, &e.firstSeen)
	c.flag(&e.productive)
	number(c, &e.busyUntil)
	number(c, &e.announcement)
	table(c, &e.abandoned, func(key *samplerKey, abandoned *bool) {
		key.code(c)
		c.flag(abandoned)
	})
	number(c, &e.totals.lastSweep)
	number(c, &e.totals.resetsScore)
	table(c, &e.totals.flows, func(key *uint64, t *flowTotals) {
		number(c, key)
		for i := range t.counts {
			number(c, &t.counts[i])
		}
		number(c, &t.end)
		number(c, &t.expires)
		c.flag(&t.resets)
	})
	table(c, &e.pools, func(key *poolKey, p **samplePool) {
		number(c, key)
		base := &pointee(p).base
		for _, n := range [...]*uint32{&base.sequence, &base.rate, &base.pool, &base.drops, &(*p).latest} {
			number(c, n)
		}
	})
}

// code keeps each stream's last number, so that what is sent while Weir is
// stopped shows as a gap. The count of gaps is a statistic, and starts afresh.
func (s *sequences) code(c *codec) {
	table(c, &s.streams, func(key *sequenceKey, last **sequence) {
		number(c, &key.kind)
		number(c, &key.port)
		number(c, &key.domain)
		for i := range key.agent {
			number(c, &key.agent[i])
		}
		number(c, &pointee(last).number)
		number(c, &(*last).count)
		c.flag(&(*last).known)
	})
}

func ports[T any](c *codec, l *byPort[T], value func(*T)) {
	list(c, l, func(v *portValue[T]) {
		number(c, &v.port)
		value(&v.value)
	})
	c.check(len(*l) > 0, "an entry has no source port")
}
