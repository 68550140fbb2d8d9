package flat

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/weirflow/weir/internal/huge"
)

const (
	fanout      = 8   // the keys that fill a cache line
	cachedNodes = 256 // a level with no more than these stays in the cache
)

type node [fanout]uint64

// tree6 is a static B-tree over the upper halves of IPv6 steps. The addresses in
// use are too clustered for a table of leading bits.
type tree6 struct {
	// levels run from the root to the leaves, which have a key for each step. A
	// key above them is the first of its child. Nodes are padded with the highest key.
	levels [][]node
	counts []uint32 // of real keys, by level
	steps  stairs
}

func newTree6(steps stairs) tree6 {
	t := tree6{steps: huge.Make[step](len(steps), len(steps))}
	copy(t.steps, steps)
	for stride := 1; stride < len(steps); stride *= fanout {
		count := (len(steps) + stride - 1) / stride
		nodes := (count + fanout - 1) / fanout
		level := huge.Make[node](nodes, nodes)
		for i := range len(level) * fanout {
			if level[i/fanout][i%fanout] = ^uint64(0); i < count {
				level[i/fanout][i%fanout] = steps[i*stride].start.hi
			}
		}
		t.levels, t.counts = append(t.levels, level), append(t.counts, uint32(count))
	}
	slices.Reverse(t.levels)
	slices.Reverse(t.counts)
	return t
}

// rank returns the position of the last key that is at most hi. The first always is.
func (n *node) rank(hi uint64) uint32 {
	_, above := bits.Sub64(hi, n[4], 0)
	at := 4 & (above - 1)
	_, above = bits.Sub64(hi, n[at+2], 0)
	at += 2 & (above - 1)
	_, above = bits.Sub64(hi, n[at+1], 0)
	return uint32(at + 1 - above)
}

// lookup takes all the queries down one level at a time.
func (t *tree6) lookup(queries []query6, values []uint32) {
	for i := range queries {
		queries[i].at = 0
	}
	for depth, level := range t.levels {
		last := t.counts[depth] - 1
		if len(level) > cachedNodes {
			for _, q := range queries {
				values[q.slot] = uint32(level[q.at][0]) // only to start the load
			}
		}
		for i := range queries {
			q := &queries[i]
			q.at = min(q.at*fanout+level[q.at].rank(q.addr.hi), last)
		}
	}
	for _, q := range queries { // starts all the loads, before a branch waits on one
		values[q.slot] = t.steps[q.at].value
	}
	for _, q := range queries {
		if q.addr.below(t.steps[q.at].start) == 1 { // prefixes longer than /64 share an upper half
			after := sort.Search(int(q.at), func(i int) bool { return q.addr.below(t.steps[i].start) == 1 })
			values[q.slot] = t.steps[after-1].value
		}
	}
}
