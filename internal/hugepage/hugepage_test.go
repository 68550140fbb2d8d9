package hugepage

import (
	"bytes"
	"testing"
)

func TestMakeGivesZerosAndSparesItsNeighbours(t *testing.T) {
	var arrays [][]byte
	for _, size := range []int{0, 1, minSize, minSize + 1, pageSize, 3*pageSize - 1, minSize, 2*pageSize + 8192, pageSize - 1} {
		b := Make[byte](size/2, size)
		if len(b) != size/2 || cap(b) != size || bytes.Count(b[:size], []byte{0}) != size {
			t.Fatalf("an array of %d has length %d and capacity %d, or is not zero", size, len(b), cap(b))
		}
		copy(b[:size], bytes.Repeat([]byte{1}, size))
		arrays = append(arrays, b[:size])
	}
	for i, b := range arrays {
		if bytes.Count(b, []byte{1}) != len(b) {
			t.Errorf("a later array changed array %d", i)
		}
	}
}
