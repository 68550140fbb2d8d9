package flowfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Elements of IANA's registry.
const (
	ieEndUptime    = 21
	ieStartMillis  = 152
	ieEndMillis    = 153
	ieEndDelta     = 159
	ieBootTime     = 160
	ieSessionScope = 267
)

var (
	exporterElements = []uint16{403, 404, 130, 131} // a mediator's original exporter comes first
	// These tell apart options records of one scope: samplers, selectors, interfaces and VRFs.
	subjectElements = []uint16{48, 301, 302, 10, 14, 234, 235}
)

const (
	maxTemplateBytes = 16 << 20 // of the records that a file defines at once
	maxStreams       = 1 << 16  // exporters, counted once for each observation domain
	maxEndLead       = 24 * time.Hour
	maxExportDelay   = time.Hour // an export time further from the flow's end is when the file was written
	ntpToUnix        = 2_208_988_800
)

type templateKey struct {
	domain uint32
	id     uint16
}

// definitions are the templates, exporters and boot times that a file has given up to some point.
type definitions struct {
	templates map[templateKey]*template
	session   netip.Addr // the exporter in the Export Session Details of RFC 5655
	exporters map[uint32]netip.Addr
	bootTimes map[uint32]uint64
}

// survey holds the first of each definition in a file, which also applies to the records before it.
type survey struct {
	definitions
	named map[uint32][]netip.Addr // the exporters that each domain's flows name
}

type ipfixReader struct {
	definitions
	*File
	fallback netip.Addr
	flow     func(*Record) error // nil in a survey
	option   func(_ *Record, subject []byte) error

	values        values
	record        Record
	subject       []byte
	templateBytes int
	streams       map[stream]bool
	undescribed   int // data sets without a template
}

func newDefinitions() definitions {
	return definitions{templates: map[templateKey]*template{}, exporters: map[uint32]netip.Addr{}, bootTimes: map[uint32]uint64{}}
}

func (c *Converter) inspectIPFIX(f *File, visit func(*Record) error) error {
	f.survey = survey{newDefinitions(), map[uint32][]netip.Addr{}}
	_ = c.newIPFIXReader(f, nil, nil).read() // the next reading meets the same fault
	return c.newIPFIXReader(f, visit, c.pending.keepEarliest).read()
}

func (c *Converter) newIPFIXReader(f *File, flow func(*Record) error, option func(*Record, []byte) error) *ipfixReader {
	first := f.survey.definitions
	return &ipfixReader{
		definitions: definitions{maps.Clone(first.templates), first.session, maps.Clone(first.exporters), maps.Clone(first.bootTimes)},
		File:        f, fallback: c.options.Exporter, flow: flow, option: option, streams: map[stream]bool{},
	}
}

func (r *ipfixReader) surveying() bool { return r.flow == nil }

// visitError is an error of the caller's, which has no place in the file.
type visitError struct{ error }

// read goes on after a message that is at fault, as long as it can find the next one.
func (r *ipfixReader) read() error {
	in, err := r.source()
	if err != nil {
		return err
	}
	var first error
	for number, offset := 1, 0; ; number++ {
		at := func(err error) error { return fmt.Errorf("message %d, at byte %d: %w", number, offset, err) }
		b, err := in.Peek(headerLen)
		if len(b) == 0 && err == io.EOF {
			break
		}
		if err == nil {
			if version, length := be.Uint16(b), int(be.Uint16(b[2:])); version != ipfixVersion || length < headerLen {
				return at(fmt.Errorf("its header has version %d and length %d, which is not IPFIX", version, length))
			}
			b, err = in.Peek(int(be.Uint16(b[2:])))
		}
		if err != nil {
			return at(cutOff(err))
		}
		if err := r.message(b); err != nil {
			if stop, ok := errors.AsType[visitError](err); ok {
				return stop.error
			} else if errors.Is(err, ErrNoExporter) {
				return at(err)
			}
			first = cmp.Or(first, at(err))
		}
		_, _ = in.Discard(len(b)) // it has been peeked at
		offset += len(b)
	}
	if first == nil && r.undescribed > 0 {
		first = fmt.Errorf("the templates of %d data sets are not in the file; if an earlier file has them, join the two with cat", r.undescribed)
	}
	return first
}

func cutOff(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is cut off")
	}
	return err
}

func (r *ipfixReader) message(b []byte) error {
	r.record.exported, r.record.domain = be.Uint32(b[4:]), be.Uint32(b[12:])
	for b = b[headerLen:]; !isPadding(b); {
		if len(b) < setHeaderLen || be.Uint16(b[2:]) < setHeaderLen || int(be.Uint16(b[2:])) > len(b) {
			return fmt.Errorf("the set that starts with [% x] does not fit the %d bytes that are left", b[:min(len(b), setHeaderLen)], len(b))
		}
		id, body := be.Uint16(b), b[setHeaderLen:be.Uint16(b[2:])]
		b = b[setHeaderLen+len(body):]
		var err error
		switch t := r.templates[templateKey{r.record.domain, id}]; {
		case id == templateSet || id == optionsSet:
			err = r.define(id, body)
		case t != nil:
			err = r.dataSet(t, body)
		case len(body) > 0:
			r.undescribed++
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isPadding(b []byte) bool { return len(bytes.TrimLeft(b, "\x00")) == 0 }

func (r *ipfixReader) define(set uint16, b []byte) error {
	for len(b) >= 4 && !isPadding(b) {
		if be.Uint16(b[2:]) == 0 { // a withdrawal; the id is defined again before it is used
			b = b[4:]
			continue
		}
		key := templateKey{r.record.domain, be.Uint16(b)}
		old := r.templates[key]
		if old != nil && old.set == set && bytes.HasPrefix(b, old.record) {
			b = b[len(old.record):]
			continue
		}
		t, err := parseTemplate(set, b)
		if err != nil {
			delete(r.templates, key)
			return err
		}
		if r.templateBytes += len(t.record); old != nil {
			r.templateBytes -= len(old.record)
		}
		if r.templateBytes > maxTemplateBytes {
			return visitError{fmt.Errorf("its templates take more than %d MiB", maxTemplateBytes>>20)}
		}
		if r.templates[key], b = t, b[len(t.record):]; r.surveying() && r.survey.templates[key] == nil {
			r.survey.templates[key] = t
		}
	}
	return nil
}

func (r *ipfixReader) dataSet(t *template, b []byte) error {
	for first := true; len(b) >= t.minLen && (first || len(b) >= 4 || !isPadding(b)); first = false {
		if err := r.values.split(t, b); err != nil {
			return err
		}
		r.record.template, r.record.Data, b = t, r.values.data, b[len(r.values.data):]
		read := r.flowRecord
		if t.set == optionsSet {
			read = r.optionsRecord
		}
		if err := read(); err != nil {
			return err
		}
	}
	if len(b) >= 8 && !isPadding(b) { // padding aligns to 4 or 8 bytes, and not every writer clears it
		return fmt.Errorf("a record of template %d has %d of %d bytes", be.Uint16(t.record), len(b), t.minLen)
	}
	return nil
}

// exporter returns the one that the record itself names, if any.
func (v *values) exporter() netip.Addr {
	for _, element := range exporterElements {
		if addr, ok := netip.AddrFromSlice(v.bytes(element)); ok && !addr.Unmap().IsUnspecified() {
			return addr.Unmap()
		}
	}
	return netip.Addr{}
}

func (r *ipfixReader) domainExporter(domain uint32) netip.Addr {
	return cmp.Or(r.exporters[domain], r.session, r.fallback)
}

// admit bounds the tables that grow with exporters and domains, and reports whether this pair is new.
func (r *ipfixReader) admit(s stream) (bool, error) {
	if r.streams[s] {
		return false, nil
	} else if len(r.streams) == maxStreams {
		return false, visitError{fmt.Errorf("it names more than %d exporters and observation domains", maxStreams)}
	}
	r.streams[s] = true
	return true, nil
}

func (r *ipfixReader) flowRecord() error {
	own, domain := r.values.exporter(), r.record.domain
	isNew, err := r.admit(stream{own, domain})
	if err != nil || r.surveying() {
		if isNew && own.IsValid() {
			r.survey.named[domain] = append(r.survey.named[domain], own)
		}
		return err
	}
	if r.record.Exporter = cmp.Or(own, r.domainExporter(domain)); !r.record.Exporter.IsValid() {
		return ErrNoExporter
	}
	exported := schemas.Timestamp(r.record.exported) * 1e9
	end := r.end(exported)
	if end < earliest || exported >= earliest && end.Sub(exported) > maxEndLead {
		end = exported
	}
	r.record.Time, r.record.Received = wholeSecond(end), exported
	if exported.Sub(end).Abs() > maxExportDelay {
		r.record.Received = 0
	}
	if err := r.flow(&r.record); err != nil {
		return visitError{err}
	}
	return nil
}

// end returns when the flow ended or the event happened, or else when it began, or 0.
func (r *ipfixReader) end(exported schemas.Timestamp) schemas.Timestamp {
	v := &r.values
	absolute := func(nanos, micros, millis, seconds uint16) schemas.Timestamp {
		if ntp := cmp.Or(v.number(nanos), v.number(micros)); ntp != 0 {
			return schemas.Timestamp(uint32(ntp>>32)-ntpToUnix) * 1e9
		}
		return schemas.Timestamp(uint32(cmp.Or(v.number(millis)/1000, v.number(seconds)))) * 1e9
	}
	if end := absolute(157, 155, ieEndMillis, 151); end != 0 {
		return end
	}
	if v.bytes(ieEndDelta) != nil {
		return exported.Add(-time.Duration(uint32(v.number(ieEndDelta))) * time.Microsecond)
	}
	if boot := cmp.Or(v.number(ieBootTime), r.bootTimes[r.record.domain]); boot != 0 && v.bytes(ieEndUptime) != nil {
		uptime := uint32(uint64(exported/1e6) - boot) // which wraps, so only the difference counts
		return exported.Add(-time.Duration(int32(uptime-uint32(v.number(ieEndUptime)))) * time.Millisecond)
	}
	if start := absolute(156, 154, ieStartMillis, 150); start != 0 {
		return start.Add(time.Duration(uint32(cmp.Or(v.number(161), v.number(162)/1000))) * time.Millisecond)
	}
	return absolute(325, 324, 323, 322)
}

func (r *ipfixReader) optionsRecord() error {
	v, domain := &r.values, r.record.domain
	if v.bytes(149) != nil { // it speaks for another domain
		domain = uint32(v.number(149))
	}
	if _, err := r.admit(stream{domain: domain}); err != nil {
		return err
	}
	own := v.exporter()
	if r.surveying() {
		r.survey.learn(v, domain, own, false)
		return nil
	}
	r.learn(v, domain, own, true)
	r.subject = r.subject[:0]
	for _, scope := range v.parts[:v.scopes] {
		r.subject = append(r.subject, scope...)
	}
	for _, element := range subjectElements {
		r.subject = append(r.subject, v.bytes(element)...)
	}
	exporters := []netip.Addr{cmp.Or(own, r.domainExporter(domain))}
	if !own.IsValid() {
		exporters = slices.Concat(exporters, r.survey.named[domain])
	}
	for _, r.record.Exporter = range exporters {
		if !r.record.Exporter.IsValid() {
			continue
		}
		if err := r.option(&r.record, r.subject); err != nil {
			return visitError{err}
		}
	}
	return nil
}

// learn takes the exporter and the boot time of an options record.
func (d *definitions) learn(v *values, domain uint32, exporter netip.Addr, replace bool) {
	if boot := v.number(ieBootTime); boot != 0 && (replace || d.bootTimes[domain] == 0) {
		d.bootTimes[domain] = boot
	}
	switch {
	case !exporter.IsValid():
	case v.bytes(ieSessionScope) == nil:
		if replace || !d.exporters[domain].IsValid() {
			d.exporters[domain] = exporter
		}
	case replace || !d.session.IsValid():
		if replace && d.session != exporter { // files were joined, and another router's begins
			clear(d.exporters)
		}
		d.session = exporter
	}
}
