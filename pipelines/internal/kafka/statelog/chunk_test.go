package statelog

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func TestSplitAndJoinRoundTrip(t *testing.T) {
	for size, count := range map[int]int{0: 1, 1: 1, ChunkSize: 1, ChunkSize + 1: 2, 3 * ChunkSize: 3} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		var j Joiner
		for _, value := range Split(data, func(index, count int) []byte { return []byte{byte(index), byte(count)} }) {
			index, chunk := int(value[0]), value[2:]
			if int(value[1]) != count || j.Add(index+1, chunk) || !j.Add(index, chunk) || j.Add(index, chunk) {
				t.Fatalf("%d bytes: chunk %d of %d was not taken exactly once, in its place", size, index, value[1])
			}
		}
		if j.Chunks != count || !bytes.Equal(j.Data, data) {
			t.Errorf("%d bytes came back as %d, in %d chunks", size, len(j.Data), j.Chunks)
		}
	}
}
