package cache

import (
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

const (
	// rewriteAfter bounds the log: a document is written again once its records
	// are this old, so that all before it can go.
	rewriteAfter = 24 * time.Hour
	// forgetAfter is how long a document lasts that no fetch has confirmed.
	forgetAfter = 90 * 24 * time.Hour
	// abandonAfter is how long the rest of a document's parts are waited for.
	abandonAfter = 10 * time.Minute
)

type document struct {
	time    schemas.Timestamp // when it was last fetched
	digest  uint64
	packed  []byte
	offset  int64     // of its first record
	written time.Time // when that was produced
}

// documentVersion tells apart the documents that several writers may be sending at once.
type documentVersion struct {
	key    string
	time   schemas.Timestamp
	digest uint64
}

type partial struct {
	document
	statelog.Joiner
}

// state is the result of reading the log: for each key, the document with the latest time.
type state struct {
	documents map[string]*document
	partials  map[documentVersion]*partial
	next      int64 // the offset after the last record read
}

func newState() state {
	return state{documents: map[string]*document{}, partials: map[documentVersion]*partial{}}
}

// apply takes a record. It returns the document, if that has new content.
func (s *state) apply(kr *kgo.Record) (changed *document, err error) {
	s.next = kr.Offset + 1
	r, err := parseRecord(kr.Value)
	if err != nil {
		return nil, err
	}
	key := string(kr.Key)
	held := s.documents[key]
	same := held != nil && held.digest == r.digest
	if r.parts == 0 {
		if same {
			held.time = max(held.time, r.time)
		}
		return nil, nil
	}
	d := s.assemble(documentVersion{key, r.time, r.digest}, r, kr)
	switch {
	case d == nil:
	case same:
		d.time = max(d.time, held.time)
		s.documents[key] = d
	case held == nil || d.time >= held.time:
		s.documents[key] = d
		return d, nil
	}
	return nil, nil
}

// assemble returns a document once its last part has come.
func (s *state) assemble(e documentVersion, r record, kr *kgo.Record) *document {
	if r.part == 0 && s.partials[e] == nil {
		s.partials[e] = &partial{document: document{time: r.time, digest: r.digest, offset: kr.Offset, written: kr.Timestamp}}
	}
	p := s.partials[e]
	if p == nil || !p.Add(int(r.part), r.payload) || p.Chunks < int(r.parts) {
		return nil
	}
	delete(s.partials, e)
	whole := p.document
	whole.packed = p.Data
	return &whole
}

// expire forgets what is too old. It returns the records that renew old
// documents, and the offset before which the log holds nothing of use.
func (s *state) expire(now time.Time) (rewrites []*kgo.Record, needed int64) {
	maps.DeleteFunc(s.partials, func(_ documentVersion, p *partial) bool { return now.Sub(p.written) > abandonAfter })
	maps.DeleteFunc(s.documents, func(_ string, d *document) bool { return now.Sub(d.time.Time()) > forgetAfter })
	needed = s.next - 1 // a partition is never emptied
	for _, p := range s.partials {
		needed = min(needed, p.offset)
	}
	for key, d := range s.documents {
		needed = min(needed, d.offset)
		if now.Sub(d.written) > rewriteAfter {
			rewrites = append(rewrites, split(key, d)...)
		}
	}
	return rewrites, needed
}
