package relay

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func FuzzChunk(f *testing.F) {
	c, _ := cutChunk([]*kgo.Record{{Offset: 3, Key: []byte("k"), Headers: []kgo.RecordHeader{{Key: "h"}}}, {Offset: 4}}, 9)
	f.Add(c.bytes)
	f.Fuzz(func(t *testing.T, b []byte) {
		parseRequest(b, len(b)/8)
		partition, _, records, _ := parseChunk(b, []byte("1/site/id/"))
		for _, r := range records {
			last := kgo.Record{Headers: r.Headers[len(r.Headers)-1:]}
			if p, offset, ours := positionOf(&last, []byte("1/site/id/")); !ours || p != partition || offset != r.Offset {
				t.Errorf("offset %d of partition %d has the origin %q", r.Offset, partition, last.Headers[0].Value)
			}
		}
	})
}

func FuzzParseRequest(f *testing.F) {
	f.Add(encodeRequest([]int64{fromStart, 7}, []bookmark{{Partition: 1, Offset: 6}}))
	f.Fuzz(func(t *testing.T, request []byte) {
		if offsets, bookmarks, ok := parseRequest(request, 2); ok && !bytes.Equal(encodeRequest(offsets, bookmarks), request) {
			t.Errorf("%x was read as %v and %v", request, offsets, bookmarks)
		}
	})
}
