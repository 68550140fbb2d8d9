package flow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

const (
	// A template expires when it has been neither sent nor used for this long.
	templateLifetime = 24 * time.Hour
	// After this long, a new source port is more likely a new process than the old one.
	fallbackLifetime = time.Hour
	restartTime      = 30 * time.Second // no exporter restarts faster
	restartSequence  = 1 << 16          // an IPFIX exporter below this may just have started
)

type templateKey struct {
	kind   schemas.FlowType
	id     uint16
	domain uint32
}

type templateEntry struct {
	defined uint64 // the exporter's count of definitions when this was last sent
	used    bool   // by data
	ports   byPort[templateUse]
}

// templateUse is a template, and its sender's state when it was last sent or used.
type templateUse struct {
	*template
	seen     schemas.Timestamp
	progress uint32
}

// template returns the template of a data set, or nil if there is none that can be trusted.
func (m *message) template(id uint16) *template {
	key := templateKey{m.kind, id, m.domain}
	entry := m.sender.templates[key]
	if entry == nil {
		return nil
	}
	found := entry.ports.find(m.port)
	use, ownPort := &found.value, found.port == m.port
	age := m.time.Sub(use.seen)
	switch {
	case age <= restartTime || age <= templateLifetime && (ownPort || age <= fallbackLifetime) && !m.restartedSince(use):
		if age >= 0 && ownPort {
			use.progress = m.progress
		}
		use.seen, entry.used = max(use.seen, m.time), true
		return use.template
	case ownPort:
		m.withdraw(key, false)
		return m.template(id)
	}
	return nil // its own port may still use it
}

// restartedSince reports whether the header shows a restart, which may have
// given a template's id another layout.
func (m *message) restartedSince(use *templateUse) bool {
	if m.progress >= use.progress {
		return false
	}
	if m.kind == schemas.IPFIX {
		return m.progress < restartSequence
	}
	elapsed := uint64((m.time.Sub(use.seen) + restartTime).Milliseconds())
	wrapped := uint64(use.progress)+elapsed >= 1<<32
	return uint64(m.progress) <= elapsed && !wrapped
}

// sameTemplate returns the template of any port that has this definition, or nil.
func sameTemplate(ports byPort[templateUse], def definition) *template {
	for _, p := range ports {
		if p.value.equal(def) {
			return p.value.template
		}
	}
	return nil
}

func (d *Decoder) define(m *message, id uint16, def definition) error {
	e, key := m.sender, templateKey{m.kind, id, m.domain}
	entry := e.templates[key]
	var t *template
	if entry != nil {
		t = sameTemplate(entry.ports, def)
	}
	if t == nil {
		def.specs = slices.Clone(def.specs)
		var err error
		if t, err = newTemplate(def); err != nil {
			m.withdraw(key, false) // the old one no longer describes the data
			return err
		}
		d.charge(t.size())
	}
	if entry == nil {
		if len(e.templates) >= d.limits.Templates {
			d.forgetOldTemplates(e)
		}
		entry = &templateEntry{}
		put(&e.templates, key, entry)
	}
	e.definitions++
	entry.defined, entry.ports = e.definitions, entry.ports.with(m.port, templateUse{t, m.time, m.progress})
	d.charge(portBytes)
	if e.announcement == rateUnannounced && t.givesRate() {
		e.announcement = rateDue
	}
	d.held.markReady(e.queues[queueKey{templateKey: key}])
	return nil
}

// oldestTemplates lists the keys, starting with the least recently sent.
func (e *exporter) oldestTemplates() []templateKey {
	type aged struct {
		key     templateKey
		defined uint64
	}
	all := make([]aged, 0, len(e.templates))
	for key, entry := range e.templates {
		all = append(all, aged{key, entry.defined})
	}
	slices.SortFunc(all, func(a, b aged) int { return cmp.Compare(a.defined, b.defined) })
	keys := make([]templateKey, len(all))
	for i := range all {
		keys[i] = all[i].key
	}
	return keys
}

// forgetOldTemplates frees an eighth of the room at once, so that a flood of
// new templates does not pay for a scan each.
func (d *Decoder) forgetOldTemplates(e *exporter) {
	keys := e.oldestTemplates()
	keep := d.limits.Templates - 1 - d.limits.Templates/8
	for _, key := range keys[:len(keys)-keep] {
		delete(e.templates, key)
		d.problem(e, ReasonTemplateLimit, fmt.Errorf("template %d of domain %d is forgotten: the limit is %d templates",
			key.id, key.domain, d.limits.Templates))
	}
}

// withdraw removes this port's definition. If it has none and shared is set,
// it removes those that the port has been falling back on.
func (m *message) withdraw(key templateKey, shared bool) {
	entry := m.sender.templates[key]
	if entry == nil {
		return
	}
	before := len(entry.ports)
	if entry.ports = entry.ports.without(m.port); len(entry.ports) == 0 || shared && len(entry.ports) == before {
		delete(m.sender.templates, key)
	}
}

func (m *message) withdrawAll(options bool) {
	for key, entry := range m.sender.templates {
		if key.kind == m.kind && key.domain == m.domain && entry.ports.get(m.port).options == options {
			m.withdraw(key, false)
		}
	}
}
