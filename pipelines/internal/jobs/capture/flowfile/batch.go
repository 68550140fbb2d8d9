package flowfile

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/schemas"
)

const (
	datagramBytes = 8 << 10 // of records, after which another datagram starts
	gatherBytes   = 8 << 20 // how much is put in order of time at once
	batchOverhead = 128
)

// batcher gathers records into datagrams. A file lists flows as they were
// exported, so those that ended in one second lie far apart.
type batcher struct {
	send      func(schemas.Datagram) error
	open      map[batchKey]*batch
	batches   []*batch
	bytes     int
	sequences map[stream]uint32
}

type stream struct {
	exporter netip.Addr
	domain   uint32
}

type batchKey struct {
	stream
	time     schemas.Timestamp
	exported uint32
	template *template
}

type batch struct {
	batchKey
	records uint32
	data    []byte
}

func newBatcher(send func(schemas.Datagram) error) batcher {
	return batcher{send: send, open: map[batchKey]*batch{}, sequences: map[stream]uint32{}}
}

func (b *batcher) add(r *Record) error {
	key := batchKey{stream{r.Exporter, r.domain}, r.Time, r.exported, r.template}
	into := b.open[key]
	if into == nil || len(into.data)+len(r.Data) > datagramBytes {
		into = &batch{batchKey: key}
		b.open[key], b.batches = into, append(b.batches, into)
		b.bytes += batchOverhead + len(r.template.record)
	}
	into.records, into.data = into.records+1, append(into.data, r.Data...)
	if b.bytes += len(r.Data); b.bytes < gatherBytes {
		return nil
	}
	return b.flush()
}

func (b *batcher) flush() error {
	slices.SortStableFunc(b.batches, func(x, y *batch) int { return cmp.Compare(x.time, y.time) })
	for _, one := range b.batches {
		t, sequence := one.template, b.sequences[one.stream]
		b.sequences[one.stream] += one.records
		// The template has a message of its own, since a record may fill one.
		payload := make([]byte, 0, 2*(headerLen+setHeaderLen)+len(t.record)+len(one.data))
		payload = one.appendMessage(payload, sequence, t.set, t.record)
		payload = one.appendMessage(payload, sequence, be.Uint16(t.record), one.data)
		if err := b.send(schemas.Datagram{Time: one.time, Source: netip.AddrPortFrom(one.exporter, 0), Payload: payload}); err != nil {
			return err
		}
	}
	clear(b.open)
	b.batches, b.bytes = nil, 0
	return nil
}

func (k *batchKey) appendMessage(b []byte, sequence uint32, set uint16, body []byte) []byte {
	b = be.AppendUint16(be.AppendUint16(b, ipfixVersion), uint16(headerLen+setHeaderLen+len(body)))
	b = be.AppendUint32(be.AppendUint32(be.AppendUint32(b, k.exported), sequence), k.domain)
	b = be.AppendUint16(be.AppendUint16(b, set), uint16(setHeaderLen+len(body)))
	return append(b, body...)
}
