package flowfile

import (
	"errors"
	"net/netip"
	"slices"
)

const maxOptionBytes = 128 << 20

// ErrOptions marks files that are valid, but too large for one import.
var ErrOptions = errors.New("the files' options records describe too many samplers and interfaces; import fewer files at once")

// pendingOptions holds IPFIX options records until their exporter's next flow.
//
// It starts with the earliest record on each subject in all files. So a flow has
// its sampling rate and its interfaces' names even if those were sent after it.
type pendingOptions struct {
	exporters map[netip.Addr]*optionList
	bytes     int
}

type optionList struct {
	records []Record
	places  map[optionKey]int
	bytes   int
}

// optionKey names what a record describes.
type optionKey struct {
	domain            uint32
	template, subject string
}

func (p *pendingOptions) keepEarliest(r *Record, subject []byte) error {
	return p.put(r, subject, func(old *Record) bool { return r.exported < old.exported })
}

func (p *pendingOptions) replace(r *Record, subject []byte) error {
	return p.put(r, subject, func(*Record) bool { return true })
}

func (p *pendingOptions) put(r *Record, subject []byte, replaces func(old *Record) bool) error {
	if p.exporters == nil {
		p.exporters = map[netip.Addr]*optionList{}
	}
	l := p.exporters[r.Exporter]
	if l == nil {
		l = &optionList{places: map[optionKey]int{}}
		p.exporters[r.Exporter] = l
	}
	key, kept := optionKey{r.domain, string(r.template.record), string(subject)}, *r
	kept.Data = slices.Clone(r.Data)
	size := len(r.Data)
	if i, known := l.places[key]; !known {
		l.places[key], l.records = len(l.records), append(l.records, kept)
		size += len(key.template) + len(subject) + batchOverhead
	} else if old := &l.records[i]; replaces(old) {
		size, *old = size-len(old.Data), kept
	} else {
		return nil
	}
	if l.bytes, p.bytes = l.bytes+size, p.bytes+size; p.bytes > maxOptionBytes {
		return ErrOptions
	}
	return nil
}

// send puts the options of a flow's exporter between the earlier flows and that one.
func (p *pendingOptions) send(flow *Record, b *batcher) error {
	l := p.exporters[flow.Exporter]
	if l == nil {
		return nil
	}
	delete(p.exporters, flow.Exporter)
	p.bytes -= l.bytes
	if err := b.flush(); err != nil {
		return err
	}
	for _, r := range l.records {
		r.Time = flow.Time
		if err := b.add(&r); err != nil {
			return err
		}
	}
	return b.flush()
}
