package worker

import (
	"net/netip"
	"slices"
	"strings"
	"unsafe"

	"github.com/weirflow/weir/internal/prefetch"
	"github.com/weirflow/weir/schemas"
)

// maxCached bounds how many interfaces, exporters or networks one run of columns caches the text of.
const maxCached = 4096

// jsonEncoder writes what Columns.AppendJSON does, but renders only once the
// runs of columns that many flows share, which are over half of the text.
type jsonEncoder []fields

// fields appends some columns of a flow, each after a comma.
type fields func([]byte, *schemas.Flow) []byte

// source is what the flows of one exporting process share.
type source struct {
	site             string
	exporter, sender netip.Addr
	kind             schemas.FlowType
}

// sharedRuns says what some columns depend on. What a flow points to never changes.
var sharedRuns = []struct {
	names  []string // or their beginning, if that ends in an underscore
	render func(fields) fields
}{
	{[]string{"time"}, repeated(func(f *schemas.Flow) schemas.Timestamp { return f.Time })},
	{[]string{"site", "exporter", "sender", "flow_type"}, repeated(func(f *schemas.Flow) source { return source{f.Site, f.Exporter, f.Sender, f.Type} })},
	{[]string{"kafka_"}, repeated(func(f *schemas.Flow) [2]int64 { return [2]int64{int64(f.KafkaPartition), f.KafkaOffset} })},
	{[]string{"exporter_"}, cached(func(f *schemas.Flow) *schemas.ExporterInfo { return f.ExporterInfo })},
	{[]string{"in_if_"}, cached(func(f *schemas.Flow) *schemas.Interface { return f.InInterface })},
	{[]string{"out_if_"}, cached(func(f *schemas.Flow) *schemas.Interface { return f.OutInterface })},
	{[]string{"src_net_"}, cached(func(f *schemas.Flow) *schemas.Network { return f.SrcNetwork })},
	{[]string{"dst_net_"}, cached(func(f *schemas.Flow) *schemas.Network { return f.DstNetwork })},
}

// runOf returns a column's place in sharedRuns, or -1.
func runOf(c *schemas.Column) int {
	for i, run := range sharedRuns {
		if c.Group != "custom" && slices.ContainsFunc(run.names, func(name string) bool {
			return c.Name == name || strings.HasSuffix(name, "_") && strings.HasPrefix(c.Name, name)
		}) {
			return i
		}
	}
	return -1
}

func newJSONEncoder(columns schemas.Columns) (e jsonEncoder) {
	for len(columns) > 0 {
		run, n := runOf(&columns[0]), 1
		for n < len(columns) && runOf(&columns[n]) == run {
			n++
		}
		part := fieldsOf(columns[:n])
		if run >= 0 {
			part = sharedRuns[run].render(part)
		}
		e, columns = append(e, part), columns[n:]
	}
	return e
}

// append relies on the numbers that cannot be turned off, so that no object is empty.
func (e jsonEncoder) append(b []byte, f *schemas.Flow) []byte {
	start := len(b)
	for _, part := range e {
		b = part(b, f)
	}
	b[start] = '{'
	return append(b, '}')
}

func fieldsOf(columns schemas.Columns) fields {
	return func(b []byte, f *schemas.Flow) []byte {
		start := len(b)
		if b = columns.AppendJSON(b, f); len(b) == start+len("{}") {
			return b[:start]
		}
		b[start] = ','
		return b[:len(b)-1]
	}
}

// repeated renders anew only when the key differs from the last flow's.
func repeated[K comparable](key func(*schemas.Flow) K) func(fields) fields {
	return func(render fields) fields {
		var last K
		var text []byte
		var known bool
		return func(b []byte, f *schemas.Flow) []byte {
			if k := key(f); !known || k != last {
				last, text, known = k, render(text[:0], f), true
			}
			return append(b, text...)
		}
	}
}

// cached renders once for each key.
func cached[T any](key func(*schemas.Flow) *T) func(fields) fields {
	return func(render fields) fields {
		texts := map[*T]string{}
		return func(b []byte, f *schemas.Flow) []byte {
			k := key(f)
			if text, ok := texts[k]; ok {
				return append(b, text...)
			}
			if len(texts) == maxCached {
				clear(texts)
			}
			start := len(b)
			b = render(b, f)
			texts[k] = string(b[start:])
			return b
		}
	}
}

// prefetchTexts starts loading the texts and paths that up to bufferFlows flows point to.
// Met one by one while rendering, the cache misses cost as much as the rendering.
func prefetchTexts(flows []schemas.Flow) {
	targets := make([]*byte, 0, 5*bufferFlows)
	for i := range flows {
		f := &flows[i]
		for _, place := range [...]*schemas.Place{f.SrcPlace, f.DstPlace} {
			if place != nil {
				targets = append(targets, unsafe.StringData(place.City), unsafe.StringData(place.Country))
			}
		}
		if a := f.DstAttributes; a != nil {
			targets = append(targets, (*byte)(unsafe.Pointer(unsafe.SliceData(a.ASPath))))
		}
	}
	prefetch.Targets(targets)
}
