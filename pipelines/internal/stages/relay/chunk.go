package relay

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/overlay"
)

// A chunk is one event of a topic's channel: consecutive records of a partition.
// It uses Kafka's own primitives, in which a length of -1 means null.
//
//	chunk:  version(1) partition(4) next offset(8) record...
//	record: offset timestamp key value header-count (key value)...
const (
	chunkVersion = 1
	chunkHead    = 13
	chunkSize    = 240 << 10 // fits one of the overlay's batches
)

// chunk is an encoded event and what it covers.
type chunk struct {
	bytes     []byte
	next      int64 // the offset after it
	records   int
	oversized int // records left out for their size
}

// recordSize is at least the size of a record, in a chunk and in a Kafka batch.
func recordSize(r *kgo.Record) int {
	size := 32 + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		size += 10 + len(h.Key) + len(h.Value)
	}
	return size
}

func appendChunkHead(b []byte, partition int32, next int64) []byte {
	return kbin.AppendInt64(kbin.AppendInt32(append(b, chunkVersion), partition), next)
}

// cutChunk makes a chunk from the first records of a fetched partition, up to the offset end. It
// leaves out records that were imported from another site. There must be at least one record.
func cutChunk(records []*kgo.Record, end int64) (c chunk, rest []*kgo.Record) {
	size, n := chunkHead, 0
	for ; n < len(records) && records[n].Offset < end && (n == 0 || size+recordSize(records[n]) <= chunkSize); n++ {
		size += recordSize(records[n])
	}
	if c.next = end; n > 0 && (n == len(records) || records[n].Offset < end) {
		c.next = records[n-1].Offset + 1
	}
	b := appendChunkHead(make([]byte, 0, size), records[0].Partition, c.next)
	for _, r := range records[:n] {
		if _, relayed := originHeader(r); relayed {
			continue
		}
		if size > overlay.MaxPayload {
			c.oversized++
			continue
		}
		c.records++
		b = kbin.AppendVarlong(kbin.AppendVarlong(b, r.Offset), r.Timestamp.UnixMilli())
		b = kbin.AppendVarintBytes(kbin.AppendVarintBytes(b, r.Key), r.Value)
		b = kbin.AppendVarint(b, int32(len(r.Headers)))
		for _, h := range r.Headers {
			b = kbin.AppendVarintBytes(kbin.AppendVarintString(b, h.Key), h.Value)
		}
	}
	c.bytes = b
	return c, records[n:]
}

var errChunk = errors.New("the exporter sent a chunk that cannot be parsed; run the same release at both sites")

// parseChunk decodes an event. The records alias it. Each has its offset and partition at the
// source, and the origin header after its own headers.
func parseChunk(event, origin []byte) (partition int32, next int64, records []kgo.Record, err error) {
	r := kbin.Reader{Src: event}
	if version := r.Int8(); version != chunkVersion {
		return 0, 0, nil, fmt.Errorf("%w (format version %d)", errChunk, version)
	}
	partition, next = r.Int32(), r.Int64()
	var headers []kgo.RecordHeader // one array for many records, and the same for origins
	var origins []byte
	for len(r.Src) > 0 {
		record := kgo.Record{Partition: partition, Offset: r.Varlong(), Timestamp: time.UnixMilli(r.Varlong())}
		record.Key, record.Value = r.VarintBytes(), r.VarintBytes()
		first, start := len(headers), len(origins)
		for range r.VarintArrayLen() {
			headers = append(headers, kgo.RecordHeader{Key: r.VarintString(), Value: r.VarintBytes()})
		}
		origins = appendOrigin(origins, origin, partition, record.Offset)
		headers = append(headers, kgo.RecordHeader{Key: OriginHeader, Value: origins[start:]})
		record.Headers = headers[first:len(headers):len(headers)]
		records = append(records, record)
	}
	if !r.Ok() || partition < 0 || next < 0 {
		return 0, 0, nil, errChunk
	}
	return partition, next, records, nil
}

// fromStart stands for the offset of a partition that the importer has nothing of.
const fromStart = -1

// encodeRequest writes what an importer joins with: the next offset that it wants
// of each partition, and then its bookmarks.
func encodeRequest(offsets []int64, bookmarks []bookmark) []byte {
	b, _ := binary.Append([]byte{chunkVersion}, binary.BigEndian, offsets) // it fails only for a type of no fixed size
	b, _ = binary.Append(b, binary.BigEndian, bookmarks)
	return b
}

func parseRequest(b []byte, partitions int) (offsets []int64, bookmarks []bookmark, ok bool) {
	rest, size := len(b)-1-8*partitions, binary.Size(bookmark{})
	if rest < 0 || rest%size != 0 || rest/size > partitions || b[0] != chunkVersion {
		return nil, nil, false
	}
	offsets, bookmarks = make([]int64, partitions), make([]bookmark, rest/size)
	_, _ = binary.Decode(b[1:], binary.BigEndian, offsets) // the lengths are checked
	_, _ = binary.Decode(b[len(b)-rest:], binary.BigEndian, bookmarks)
	outside := func(b bookmark) bool { return b.Partition < 0 || int(b.Partition) >= partitions }
	return offsets, bookmarks, !slices.ContainsFunc(bookmarks, outside)
}
