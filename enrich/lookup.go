package enrich

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirflow/weir/schemas"
)

// AnyValue is the key of a LookupRow that matches every value.
const AnyValue = "*"

// LookupRow is a row of a lookup table.
type LookupRow struct {
	Line int // names it in an error
	// Keys has a value for each key column, written as in a flow's JSON, or AnyValue.
	// That of an address may be a prefix, and that of a list is one item.
	Keys   []string
	Values []string
}

// Lookup gives flows the values of the row that matches them. Where several do, the
// first key in which they differ decides: a longer prefix wins over a shorter one, a
// list's earlier item over a later one, and any of those over AnyValue. It never changes.
type Lookup struct {
	keys []*lookupKey
	// next leads from a node, by the id of the next key's value, to another node.
	// Node 0 is the root, and after the last key stands a row's number, from 1.
	next         map[[2]uint32]uint32
	values       []schemas.CustomValue // width for each row
	first, width int
}

// NewLookup indexes rows, which have equally many values. Those go to Flow.Custom,
// from the index first on. An error starts with the line at fault and a colon.
func NewLookup(keys schemas.Columns, first int, rows []LookupRow) (*Lookup, error) {
	l := &Lookup{next: make(map[[2]uint32]uint32, len(rows)), first: first}
	for _, c := range keys {
		l.keys = append(l.keys, newLookupKey(c))
	}
	texts, nodes := map[string][]byte{}, uint32(0)
	for r, row := range rows {
		var edge [2]uint32
		for k, key := range l.keys {
			if k > 0 && l.next[edge] == 0 {
				nodes++
				l.next[edge] = nodes
			}
			id, err := key.add(row.Keys[k])
			if err != nil {
				return nil, fmt.Errorf("%d: %s: %w", row.Line, key.column.Name, err)
			}
			edge = [2]uint32{l.next[edge], id}
		}
		if earlier := l.next[edge]; earlier == 0 {
			l.next[edge] = uint32(r + 1)
		} else if other := rows[earlier-1]; !slices.Equal(other.Values, row.Values) {
			return nil, fmt.Errorf("%d: line %d gives %s other values; keep one of the two", row.Line, other.Line, strings.Join(row.Keys, ", "))
		}
		l.width = len(row.Values)
		for _, text := range row.Values {
			if texts[text] == nil {
				texts[text] = []byte(text)
			}
			l.values = append(l.values, schemas.CustomValue{Bytes: texts[text]})
		}
	}
	for _, key := range l.keys {
		key.indexPrefixes()
	}
	return l, nil
}

// find returns the number of the row that matches a flow in the keys from k on, or 0.
func (l *Lookup) find(f *schemas.Flow, k int, node uint32) uint32 {
	var room [8]uint32
	for _, id := range l.keys[k].matches(room[:0], f) {
		next := l.next[[2]uint32{node, id}]
		if next != 0 && k+1 < len(l.keys) {
			next = l.find(f, k+1, next)
		}
		if next != 0 {
			return next
		}
	}
	return 0
}

// applyLookups gives each flow custom values of its own, since the decoder's are shared.
func (e *Enricher) applyLookups(flows []schemas.Flow) {
	lookups, width := e.knowledge.Lookups, 0
	for _, l := range lookups {
		width = max(width, l.first+l.width)
	}
	e.custom = slices.Grow(e.custom[:0], width*len(flows))[:width*len(flows)]
	clear(e.custom)
	for i := range flows {
		f, own := &flows[i], e.custom[i*width:(i+1)*width:(i+1)*width]
		copy(own, f.Custom)
		f.Custom = own
		for _, l := range lookups {
			if row := int(l.find(f, 0, 0)); row != 0 {
				copy(own[l.first:], l.values[(row-1)*l.width:row*l.width])
			}
		}
	}
}
