package flat

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/weirflow/weir/internal/hugepage"
	"github.com/weirflow/weir/internal/prefetch"
)

const (
	fanout      = 8  // the keys that fill a cache line
	cachedNodes = 64 // a level with no more than these stays in the cache
)

type node [fanout]uint64

// tree6 is a static B-tree over the upper halves of IPv6 steps. The addresses in
// use are too clustered for a table of leading bits.
type tree6 struct {
	// levels run from the root to the leaves, which have a key for each step. A
	// key above them is the first of its child. Nodes are padded with the highest key.
	levels [][]node
	counts []uint32 // of real keys, by level
	steps  stepList
}

func newTree6(steps stepList) tree6 {
	t := tree6{steps: hugepage.Make[step](len(steps), len(steps))}
	copy(t.steps, steps)
	for stride := 1; stride < len(steps); stride *= fanout {
		count := (len(steps) + stride - 1) / stride
		nodes := (count + fanout - 1) / fanout
		level := hugepage.Make[node](nodes, nodes)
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

// lookup takes all the queries down one level at a time. At is its scratch.
func (t *tree6) lookup(queries []query6, at, values []uint32) {
	clear(at)
	for depth, level := range t.levels {
		if len(level) > cachedNodes {
			prefetch.Each(level, at, 0)
		}
		last := t.counts[depth] - 1
		for i := range queries {
			at[i] = min(at[i]*fanout+level[at[i]].rank(queries[i].addr.hi), last)
		}
	}
	prefetch.Each(t.steps, at, 0)
	for i, q := range queries {
		found := int(at[i])
		if q.addr.below(t.steps[found].start) == 1 { // prefixes longer than /64 share an upper half
			found = sort.Search(found, func(i int) bool { return q.addr.below(t.steps[i].start) == 1 }) - 1
		}
		values[q.slot] = t.steps[found].value
	}
}
