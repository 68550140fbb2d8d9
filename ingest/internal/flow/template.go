package flow

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/weirflow/weir/schemas"
)

const (
	variableLength = 65535
	enterpriseBit  = 0x8000
	maxFields      = 1024

	// Withdrawing all templates takes 4 bytes to ask and a scan to do.
	maxWithdrawAlls = 8
)

// spec is a field specifier.
type spec struct {
	enterprise uint32
	id, length uint16
}

// definition is a template as it was sent.
type definition struct {
	options bool
	scopes  uint16 // how many of the fields are the scope
	specs   []spec
}

// template is a definition and the plan compiled from it. It never changes.
type template struct {
	definition
	plan
	minLen   int // of a record; at least 1
	variable bool
}

type templateKey struct {
	kind   schemas.FlowType
	id     uint16
	domain uint32
}

type templateEntry struct {
	defined uint64 // the exporter's count of definitions when this was last sent
	ports   byPort[*template]
}

func (m *message) template(id uint16) *template {
	if entry := m.sender.templates[templateKey{m.kind, id, m.domain}]; entry != nil {
		return entry.ports.get(m.port)
	}
	return nil
}

// templateSet reads a set whose id is below those of data sets.
func (d *Decoder) templateSet(m *message, set uint16, b []byte, withdrawAlls *int) (first error) {
	ipfix := m.kind == schemas.IPFIX
	if set > ipfixOptionsSet || ipfix != (set >= ipfixTemplateSet) {
		return fmt.Errorf("the set id %d is reserved", set)
	}
	options := set == netflow9OptionsSet || set == ipfixOptionsSet
	for len(b) >= 4 && !allZero(b) {
		id, count := be.Uint16(b), be.Uint16(b[2:])
		switch {
		case ipfix && count == 0 && id == set:
			if *withdrawAlls++; *withdrawAlls > maxWithdrawAlls {
				return fmt.Errorf("all templates are withdrawn more than %d times", maxWithdrawAlls)
			}
			m.withdrawAll(options)
			b = b[4:]
		case id < firstDataSet:
			return fmt.Errorf("the template id %d is below %d", id, firstDataSet)
		case ipfix && count == 0:
			m.withdraw(templateKey{m.kind, id, m.domain}, true)
			b = b[4:]
		default:
			def, rest, err := d.readDefinition(b[2:], ipfix, options)
			if err != nil {
				return fmt.Errorf("template %d: %w", id, err)
			}
			if err := d.define(m, id, def); err != nil {
				first = cmp.Or(first, fmt.Errorf("template %d: %w", id, err))
			}
			b = rest
		}
	}
	return first
}

// readDefinition reads a template record from after its id. The result's specs
// are valid until the next call.
func (d *Decoder) readDefinition(b []byte, ipfix, options bool) (def definition, rest []byte, err error) {
	count := int(be.Uint16(b))
	b = b[2:]
	if def.options = options; options {
		if len(b) < 2 {
			return def, nil, errors.New("the scope count is cut off")
		}
		second := int(be.Uint16(b))
		if b = b[2:]; !ipfix { // NetFlow gives the lengths of the scope and of the rest, in bytes
			count, second = count/4+second/4, count/4
		}
		if second > count {
			return def, nil, fmt.Errorf("the scope count %d is above the field count %d", second, count)
		}
		def.scopes = uint16(second)
	}
	d.specs = d.specs[:0]
	for i := range count {
		if len(b) < 4 || ipfix && be.Uint16(b)&enterpriseBit != 0 && len(b) < 8 {
			return def, nil, fmt.Errorf("the field count is %d, and the set holds %d", count, i)
		}
		s := spec{id: be.Uint16(b), length: be.Uint16(b[2:])}
		if b = b[4:]; ipfix && s.id&enterpriseBit != 0 {
			s.id, s.enterprise, b = s.id&^enterpriseBit, be.Uint32(b), b[4:]
		}
		d.specs = append(d.specs, s)
	}
	def.specs = d.specs
	return def, b, nil
}

func (d *Decoder) define(m *message, id uint16, def definition) error {
	e, key := m.sender, templateKey{m.kind, id, m.domain}
	t := m.template(id)
	if t == nil || t.options != def.options || t.scopes != def.scopes || !slices.Equal(t.specs, def.specs) {
		def.specs = slices.Clone(def.specs)
		var err error
		if t, err = newTemplate(def, d.custom); err != nil {
			m.withdraw(key, false) // the old one no longer describes the data
			return err
		}
	}
	entry := e.templates[key]
	if entry == nil {
		if len(e.templates) >= d.limits.Templates {
			d.forgetOldTemplates(e)
		}
		entry = &templateEntry{}
		put(&e.templates, key, entry)
		d.releasing = d.releasing || e.heldSets > 0
	}
	e.definitions++
	entry.defined, entry.ports = e.definitions, entry.ports.with(m.port, t)
	return nil
}

// forgetOldTemplates frees an eighth of the room at once, so that a flood of
// new templates does not pay for a scan each.
func (d *Decoder) forgetOldTemplates(e *exporter) {
	keys := slices.SortedFunc(maps.Keys(e.templates), func(a, b templateKey) int {
		return cmp.Compare(e.templates[a].defined, e.templates[b].defined)
	})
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

func newTemplate(def definition, custom []schemas.CustomColumn) (*template, error) {
	if len(def.specs) > maxFields {
		return nil, fmt.Errorf("the field count %d is above the limit of %d", len(def.specs), maxFields)
	}
	t := &template{definition: def}
	positions := make([]field, len(def.specs))
	for i, s := range def.specs {
		size := s.length
		if size == variableLength {
			t.variable, size = true, 1
		}
		t.minLen += int(size)
		positions[i] = field{uint16(t.minLen), size}
	}
	if t.minLen == 0 || t.minLen >= variableLength {
		return nil, fmt.Errorf("the field lengths add up to %d bytes", t.minLen)
	}
	if !def.options {
		t.plan = compile(def.specs, custom)
		t.layout.place(t.bindings, positions)
	}
	return t, nil
}

// measure appends the position of each field of the record that starts b.
func (t *template) measure(positions []field, b []byte) (_ []field, length int, err error) {
	b = b[:min(len(b), variableLength)]
	for _, s := range t.specs {
		size := int(s.length)
		if size == variableLength {
			switch rest := b[length:]; {
			case len(rest) >= 1 && rest[0] < 255:
				size, length = int(rest[0]), length+1
			case len(rest) >= 3:
				size, length = int(be.Uint16(rest[1:])), length+3
			default:
				return positions, 0, fmt.Errorf("the length of field %d is cut off", s.id)
			}
		}
		if size > len(b)-length {
			return positions, 0, fmt.Errorf("field %d claims %d of %d bytes", s.id, size, len(b)-length)
		}
		length += size
		positions = append(positions, field{uint16(length), uint16(size)})
	}
	return positions, length, nil
}
