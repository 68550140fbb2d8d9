package batch

import (
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/prefetch"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

// chunkFlows is how many flows each column reads before the next column does.
// That many stay in the processor's second cache. With few enough for the first,
// starting each column more often costs more than is saved.
const chunkFlows = 128

// Flows is a batch for the flows table.
type Flows struct {
	encoders  []encoder
	resolvers []resolver
	times     map[string]*times // by column
	received  *times
	layers    *layers

	dimensions []string // the columns that the rollups are grouped by
	block      []Column // nil after a change
}

// encoder fills one column from flows, or several that vary together.
type encoder interface {
	add(flows []schemas.Flow)
	appendTo(block []Column) []Column
	reset()
}

// resolver is a column with a dictionary too large for the cache. Its add only
// starts loading the slots that it needs. Resolve uses them, after the other
// columns have read the chunk.
type resolver interface{ resolve() }

// NewFlows returns an empty batch of these columns, which come from schemas.FlowColumns.
// It panics for a column that is declared in a way that it cannot read.
func NewFlows(columns schemas.Columns) *Flows {
	b, p := &Flows{times: map[string]*times{}}, newProbe()
	groups := map[uintptr]*shared{}
	for _, c := range columns {
		if IsDimension(c) {
			b.dimensions = append(b.dimensions, c.Name)
		}
		value := c.Field(p.flow)
		if _, ok := value.(*schemas.CustomValue); ok {
			b.encoders = append(b.encoders, newCustom(c))
			continue
		}
		switch c.Name {
		case "ip_bytes":
			b.layers = &layers{knowsType: columns.Find("flow_type") != nil}
			b.encoders = append(b.encoders, b.layers)
			continue
		case "frame_bytes", "packet_size": // the table derives them
			continue
		}
		f := p.locate(c, value)
		switch value.(type) {
		case *string, *uint32:
			if f.indirect {
				if groups[f.offset] == nil {
					groups[f.offset] = &shared{offset: f.offset}
					b.encoders, b.resolvers = append(b.encoders, groups[f.offset]), append(b.resolvers, groups[f.offset])
				}
				groups[f.offset].columns = append(groups[f.offset].columns, sharedColumn{field: f, text: c.Kind == schemas.KindText})
				continue
			}
		case *netip.Prefix:
			// The table derives a prefix from its length and the flow's address.
			if addr := c.Name[:len("src_")] + "addr"; columns.Find(addr) == nil {
				b.encoders = append(b.encoders, &prefixAddresses{sparse[[16]byte]{field: field{name: addr, typ: "IPv6", offset: f.offset}}})
			}
		}
		b.encoders = append(b.encoders, b.newEncoder(c, f, value))
	}
	b.received = b.times["time"]
	return b
}

func (b *Flows) newEncoder(c schemas.Column, f field, value any) encoder {
	if f.indirect && reflect.TypeOf(value).Elem().Kind() != reflect.Slice {
		panic(fmt.Sprintf("column %s: no encoder for %T behind a pointer; use a string, a uint32 or a list", c.Name, value))
	}
	switch value.(type) {
	case *schemas.Timestamp:
		b.times[c.Name] = &times{field: f}
		return b.times[c.Name]
	case *netip.Addr:
		if c.Type == "IPv6" {
			return &addresses{sparse[[16]byte]{field: f}}
		}
		return &repeated[netip.Addr]{field: f, key: (*coded).addrKey}
	case *string:
		return &repeated[string]{field: f, key: (*coded).textKey}
	case *schemas.MAC:
		return &repeated[schemas.MAC]{field: f, key: (*coded).macKey}
	case *netip.Prefix:
		f.name, f.typ = f.name+"_len", "Int16"
		return &prefixLengths{field: f}
	case *[]uint32:
		column := &numberLists{}
		return &lists[uint32]{field: f, column: column, addAll: column.add}
	case *[]schemas.Community:
		column := &communityLists{}
		b.resolvers = append(b.resolvers, column)
		return &lists[schemas.Community]{field: f, column: column, addAll: column.add}
	case *[]schemas.LargeCommunity:
		column := &largeLists{}
		b.resolvers = append(b.resolvers, column)
		return &lists[schemas.LargeCommunity]{field: f, column: column, addAll: column.add}
	}
	switch reflect.TypeOf(value).Elem().Kind() {
	case reflect.Bool, reflect.Uint8:
		return &numbers[uint8]{sparse[uint8]{field: f}}
	case reflect.Uint16:
		return &numbers[uint16]{sparse[uint16]{field: f}}
	case reflect.Uint32, reflect.Int32:
		return &numbers[uint32]{sparse[uint32]{field: f}}
	case reflect.Uint64, reflect.Int64:
		return &numbers[uint64]{sparse[uint64]{field: f}}
	}
	panic(fmt.Sprintf("column %s: no encoder for %T", c.Name, value))
}

// Append adds flows. Of their pointers it keeps only those to interfaces,
// exporters, places and networks, which never change.
func (b *Flows) Append(flows []schemas.Flow) {
	b.block = nil
	for chunk := range slices.Chunk(flows, chunkFlows) {
		prefetchLists(chunk)
		for _, e := range b.encoders {
			e.add(chunk)
		}
		for _, r := range b.resolvers {
			r.resolve()
		}
	}
}

// prefetchLists starts loading the end of each route's communities. The RIB has
// read only the header that lies before them and the path.
func prefetchLists(flows []schemas.Flow) {
	ends := make([]*byte, 0, 2*chunkFlows)
	for i := range flows {
		for _, a := range [...]*schemas.Attributes{flows[i].SrcAttributes, flows[i].DstAttributes} {
			switch {
			case a == nil:
			case len(a.LargeCommunities) > 0:
				ends = append(ends, at[byte](&a.LargeCommunities[len(a.LargeCommunities)-1].Local2, 0))
			case len(a.Communities) > 0:
				ends = append(ends, at[byte](&a.Communities[len(a.Communities)-1], 0))
			}
		}
	}
	prefetch.Targets(ends)
}

// Len returns the number of rows.
func (b *Flows) Len() int { return len(b.received.values) }

// Reset empties the batch and keeps its memory.
func (b *Flows) Reset() {
	b.block = nil
	for _, e := range b.encoders {
		e.reset()
	}
}

// Table returns the name of the table that the rows are for.
func (*Flows) Table() string { return schemas.TableFlows }

// Block returns the columns. One that holds only its default may be left out.
func (b *Flows) Block() []Column {
	if b.block == nil {
		for _, e := range b.encoders {
			b.block = e.appendTo(b.block)
		}
	}
	return slices.Clip(b.block)
}

// Count returns the number of rows in each period that has any, by its start.
func (b *Flows) Count(period time.Duration) map[time.Time]int {
	return countPeriods(b.received.values, time.Millisecond, period)
}

// Began returns, for each period that Count has, when the first of its flows began
// to be carried, as the rollups spread them.
func (b *Flows) Began(period time.Duration) map[time.Time]time.Time {
	starts, ends := b.times["flow_start"], b.times["flow_end"]
	first := map[time.Time]time.Time{}
	for i, received := range b.received.values {
		began := received
		if starts != nil && ends != nil {
			began -= spread.Duration(starts.values[i], ends.values[i])
		}
		key := time.UnixMilli(received).UTC().Truncate(period)
		if known, ok := first[key]; !ok || began < known.UnixMilli() {
			first[key] = time.UnixMilli(began).UTC()
		}
	}
	return first
}
