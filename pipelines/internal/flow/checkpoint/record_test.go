package checkpoint

import (
	"bytes"
	"slices"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
)

func TestFinder(t *testing.T) {
	snapshot := func(offset int64) []byte { return bytes.Repeat([]byte{byte(offset)}, 2*statelog.ChunkSize+1) }
	at := func(offset int64) [][]byte {
		return split(header{Position: Position{Offset: offset}, Nonce: uint64(offset)}, snapshot(offset))
	}
	for _, tc := range []struct {
		name string
		log  [][]byte
		want int64 // 0 for none
	}{
		{"the newest that is not past the offset", slices.Concat(at(10), at(50), at(51)), 50},
		{"one that a crash cut short", slices.Concat(at(10), at(20)[:2]), 10},
		{"one whose start was trimmed", at(10)[1:], 0},
		{"a deposed writer's late one", slices.Concat(at(30), at(20)), 30},
		{"two writers at once", slices.Concat(at(20)[:1], at(30)[:2], at(20)[1:], at(30)[2:]), 30},
		{"another partition's", split(header{Position: Position{Partition: 1, Offset: 10}}, snapshot(10)), 0},
		{"an earlier topic's", split(header{Position: Position{TopicID: [16]byte{1}, Offset: 10}}, snapshot(10)), 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			f := finder{want: Position{Offset: 50}}
			for _, value := range tc.log {
				h, chunk, err := parse(value)
				if err != nil {
					t.Fatal(err)
				}
				f.add(h, chunk)
			}
			var got int64
			if f.best != nil {
				got = f.best.Offset
			}
			if got != tc.want || (got != 0 && !bytes.Equal(f.best.Data, snapshot(got))) {
				t.Errorf("found offset %d, want %d with its own bytes", got, tc.want)
			}
		})
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(split(header{}, []byte("state"))[0])
	f.Fuzz(func(t *testing.T, value []byte) {
		h, chunk, err := parse(value)
		if err != nil {
			return
		}
		finder := finder{want: h.Position}
		finder.add(h, chunk)
		if whole := h.Chunk == 0 && h.Chunks == 1 && h.Index == 0; whole != (finder.best != nil) {
			t.Errorf("chunk %d of %d gives %v", h.Chunk, h.Chunks, finder.best)
		}
	})
}
