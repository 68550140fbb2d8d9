package flow

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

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

func (d definition) equal(other definition) bool {
	return d.options == other.options && d.scopes == other.scopes && slices.Equal(d.specs, other.specs)
}

// template is a definition and the plan compiled from it.
type template struct {
	definition
	*plan           // nil until data comes, so that a flood of templates costs little
	hash     uint64 // of the specs; never 0
	minLen   int    // of a record; at least 1
	variable bool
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

func newTemplate(def definition) (*template, error) {
	if len(def.specs) > maxFields {
		return nil, fmt.Errorf("the field count %d is above the limit of %d", len(def.specs), maxFields)
	}
	t, b := &template{definition: def}, make([]byte, 0, 512)
	for _, s := range def.specs {
		t.variable = t.variable || s.length == variableLength
		t.minLen += int(s.minLen())
		b = be.AppendUint64(b, uint64(s.enterprise)<<32|uint64(s.id)<<16|uint64(s.length))
	}
	if t.minLen == 0 || t.minLen >= variableLength {
		return nil, fmt.Errorf("the field lengths add up to %d bytes", t.minLen)
	}
	t.hash = xxhash.Sum64(b) | 1
	return t, nil
}

func (s spec) minLen() uint16 {
	if s.length == variableLength {
		return 1
	}
	return s.length
}

func (t *template) compile(kind schemas.FlowType, custom []schemas.CustomColumn) {
	if t.plan = new(plan); t.options {
		return
	}
	positions, end := make([]field, len(t.specs)), uint16(0)
	for i, s := range t.specs {
		end += s.minLen()
		positions[i] = field{end, s.minLen()}
	}
	t.bind(t.specs, kind, custom)
	t.layout.place(t.bindings, positions)
}

// givesRate reports whether t is that of options records with a sampling rate.
func (t *template) givesRate() bool {
	return t.options && slices.ContainsFunc(t.specs, func(s spec) bool { return s.enterprise == 0 && slices.Contains(rateElements, s.id) })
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
