package flowfile

import (
	"errors"
	"fmt"
	"slices"
)

const (
	ipfixVersion = 10
	headerLen    = 16
	setHeaderLen = 4

	templateSet  = 2
	optionsSet   = 3
	firstDataSet = 256

	variableLength = 65535
	enterpriseBit  = 0x8000
)

// template is an IPFIX template, with as much of its meaning as it takes to find
// a record's end, time and exporter. The workers read the rest.
type template struct {
	set    uint16 // templateSet or optionsSet
	record []byte // as it was sent
	scopes int
	fields []field
	minLen int
	places map[uint16]int // of the first field with each of IANA's elements
}

type field struct{ element, length uint16 }

var errTemplate = errors.New("a template is cut off")

// parseTemplate reads the template record that starts b, which has at least one field.
func parseTemplate(set uint16, b []byte) (*template, error) {
	t, count, at := &template{set: set, places: map[uint16]int{}}, int(be.Uint16(b[2:])), 4
	if set == optionsSet {
		if at += 2; len(b) < at {
			return nil, errTemplate
		}
		t.scopes = min(int(be.Uint16(b[4:])), count)
	}
	for i := range count {
		if len(b) < at+4 {
			return nil, errTemplate
		}
		f := field{be.Uint16(b[at:]), be.Uint16(b[at+2:])}
		if at += 4; f.element&enterpriseBit != 0 {
			at += 4
		} else if _, repeated := t.places[f.element]; !repeated {
			t.places[f.element] = i
		}
		if t.fields = append(t.fields, f); f.length == variableLength {
			t.minLen++
		} else {
			t.minLen += int(f.length)
		}
	}
	switch id := be.Uint16(b); {
	case len(b) < at:
		return nil, errTemplate
	case id < firstDataSet:
		return nil, fmt.Errorf("the template id %d is below %d", id, firstDataSet)
	case t.minLen == 0 || count > 1024:
		return nil, fmt.Errorf("template %d has %d fields of %d bytes in all", id, count, t.minLen)
	}
	t.record = slices.Clone(b[:at])
	return t, nil
}

// values are the fields of one data record.
type values struct {
	*template
	data  []byte
	parts [][]byte
}

// split reads the record that starts b.
func (v *values) split(t *template, b []byte) error {
	v.template, v.parts = t, v.parts[:0]
	at := 0
	for _, f := range t.fields {
		size := int(f.length)
		if size == variableLength {
			if rest := b[at:]; len(rest) >= 1 && rest[0] < 255 {
				size, at = int(rest[0]), at+1
			} else if len(rest) >= 3 {
				size, at = int(be.Uint16(rest[1:])), at+3
			}
		}
		if size > len(b)-at {
			return fmt.Errorf("a record of template %d is cut off in field %d", be.Uint16(t.record), f.element&^enterpriseBit)
		}
		v.parts, at = append(v.parts, b[at:at+size]), at+size
	}
	v.data = b[:at]
	return nil
}

func (v *values) bytes(element uint16) []byte {
	if i, ok := v.places[element]; ok {
		return v.parts[i]
	}
	return nil
}

func (v *values) number(element uint16) (n uint64) {
	for _, b := range v.bytes(element) {
		n = n<<8 | uint64(b)
	}
	return n
}
