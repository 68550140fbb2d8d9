package shard

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"
)

func TestShortVarintAgreesWithUvarint(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 10_000 {
		word := rng.Uint32()
		want, size := binary.Uvarint(binary.LittleEndian.AppendUint32(nil, word))
		if got, length := shortVarint(word); size == 0 && length != 5 || size > 0 && (uint64(got) != want || length != size) {
			t.Fatalf("%08x gives %d in %d bytes, want %d in %d", word, got, length, want, size)
		}
	}
}
