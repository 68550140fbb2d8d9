package cache

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

// A record's key is the document's. Its value, with big-endian numbers, is
//
//	version(1) time(8) digest(8) part(2) parts(2) payload
//
// The payloads of all parts together are the document, as gzipped JSON. A record
// of zero parts says that a fetch at that time gave the document with that digest again.
//
// Version 1 has the same layout. Its lists of networks have no VRFs.
const (
	recordVersion = 2
	headerLen     = 21
	maxParts      = 1024
)

type record struct {
	time        schemas.Timestamp
	digest      uint64
	part, parts uint16
	payload     []byte
}

func (r record) header() []byte {
	b := binary.BigEndian.AppendUint64([]byte{recordVersion}, uint64(r.time))
	b = binary.BigEndian.AppendUint64(b, r.digest)
	b = binary.BigEndian.AppendUint16(b, r.part)
	return binary.BigEndian.AppendUint16(b, r.parts)
}

func parseRecord(b []byte) (record, error) {
	if len(b) > 0 && (b[0] == 0 || b[0] > recordVersion) {
		return record{}, fmt.Errorf("%w: format version %d, and this release reads 1 to %d", schemas.ErrRecord, b[0], recordVersion)
	}
	if len(b) < headerLen {
		return record{}, fmt.Errorf("%w: the header is cut off at %d bytes", schemas.ErrRecord, len(b))
	}
	r := record{
		time:    schemas.Timestamp(binary.BigEndian.Uint64(b[1:])),
		digest:  binary.BigEndian.Uint64(b[9:]),
		part:    binary.BigEndian.Uint16(b[17:]),
		parts:   binary.BigEndian.Uint16(b[19:]),
		payload: b[headerLen:],
	}
	if r.parts > maxParts || r.part >= max(r.parts, 1) {
		return record{}, fmt.Errorf("%w: part %d of %d", schemas.ErrRecord, r.part, r.parts)
	}
	return r, nil
}

// split cuts a document into records.
func split(key string, d *document) []*kgo.Record {
	var records []*kgo.Record
	for _, value := range statelog.Split(d.packed, func(part, parts int) []byte {
		return record{time: d.time, digest: d.digest, part: uint16(part), parts: uint16(parts)}.header()
	}) {
		records = append(records, &kgo.Record{Topic: schemas.TopicMetadata, Key: []byte(key), Value: value})
	}
	return records
}
