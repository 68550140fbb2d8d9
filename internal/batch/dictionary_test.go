package batch

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirflow/weir/schemas"
)

// texts decodes a LowCardinality column of short strings: one for each row, or each item.
func texts(t *testing.T, block []Column, name string) (rows []string, distinct int) {
	i := slices.IndexFunc(block, func(c Column) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("the block has no %s", name)
	}
	data := block[i].Data
	var values []string
	for rest := data[3]; len(rest) > 0; rest = rest[1+rest[0]:] {
		values = append(values, string(rest[1:1+rest[0]]))
	}
	for key := range slices.Chunk(data[5], 1<<data[2][0]) {
		rows = append(rows, values[binary.LittleEndian.Uint32(slices.Concat(key, []byte{0, 0, 0}))])
	}
	return rows, len(values)
}

func TestDictionariesKeepEachValueOnceAtEverySize(t *testing.T) {
	rng, b := rand.New(rand.NewPCG(1, 1)), newBatch(t)
	for _, size := range []int{3, 300, 150_000, 3000} {
		places := make([]schemas.Place, size)
		var cities, communities []string
		for len(cities) < 100+size {
			flows := make([]schemas.Flow, 1+rng.IntN(100))
			for i := range flows {
				f, city := &flows[i], ""
				if n := rng.IntN(size); n > 0 {
					city = fmt.Sprint("city ", n)
					places[n].City, f.SrcPlace = city, &places[n]
				}
				cities, f.DstAttributes = append(cities, city), &schemas.Attributes{}
				for range rng.IntN(4) {
					n := rng.IntN(size)
					f.DstAttributes.Communities = append(f.DstAttributes.Communities, schemas.Community(n))
					communities = append(communities, fmt.Sprintf("%d:%d", n>>16, n&0xffff))
				}
			}
			b.Append(flows)
		}
		block := b.Block()
		for name, want := range map[string][]string{"src_city": cities, "dst_communities": communities} {
			got, distinct := texts(t, block, name)
			if !slices.Equal(got, want) {
				t.Errorf("among %d values, %s reads back differently", size, name)
			}
			if slices.Sort(want); distinct != len(slices.Compact(want)) {
				t.Errorf("among %d values, the dictionary of %s has %d", size, name, distinct)
			}
		}
		b.Reset()
	}
}
