package capture

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// maxExtents bounds the exporters of one import, counted once for each file.
const maxExtents = 1 << 20

// interval is the first and the last of some Unix seconds.
type interval [2]int64

func (a interval) join(b interval) interval { return interval{min(a[0], b[0]), max(a[1], b[1])} }

// overlaps is false for intervals that only touch, as those of two files in a row may.
func (a interval) overlaps(b interval) bool { return a[0] < b[1] && b[0] < a[1] }

// extent is the time that one exporter's flows cover. Neither interval alone tells
// whether two inputs share flows: files in a row overlap in when their flows ended,
// and ranges of nfdump -t overlap in when theirs were received.
type extent struct {
	Ended    interval `json:"ended"`
	Received interval `json:"received"`
}

// overlap returns when the flows that a and b may share were received.
func (a extent) overlap(b extent) (string, bool) {
	if !a.Ended.overlaps(b.Ended) || !a.Received.overlaps(b.Received) {
		return "", false
	}
	format := func(seconds int64) string { return time.Unix(seconds, 0).UTC().Format(time.RFC3339) }
	return fmt.Sprintf("from %s to %s", format(max(a.Received[0], b.Received[0])), format(min(a.Received[1], b.Received[1]))), true
}

// extents has the extent of each exporter in a file, or in a whole import.
type extents map[netip.Addr]extent

// usualExportDelay is longer than routers' usual inactive timeouts, and shorter than one of nfcapd's files.
const usualExportDelay = 2 * time.Minute

// addFlow takes 0 for a time of receipt that is unknown. Such a flow is taken to have come up to
// usualExportDelay after its end, so the extent starts that much later, and does not overlap the
// file before. Call bound after the last flow.
func (e extents) addFlow(exporter netip.Addr, ended, received schemas.Timestamp) {
	seconds := func(first, last schemas.Timestamp) interval { return interval{int64(first / 1e9), int64(last / 1e9)} }
	e.add(exporter, extent{seconds(ended, ended), seconds(cmp.Or(received, ended.Add(usualExportDelay)), cmp.Or(received, ended))})
}

// bound makes an interval start no later than it ends, which addFlow leaves open for a short file.
func (e extents) bound() {
	for exporter, x := range e {
		x.Received[0] = min(x.Received[0], x.Received[1])
		e[exporter] = x
	}
}

func (e extents) add(exporter netip.Addr, more extent) {
	if known, ok := e[exporter]; ok {
		more = extent{known.Ended.join(more.Ended), known.Received.join(more.Received)}
	}
	e[exporter] = more
}

// checkOverlap fails if a file covers the same time of an exporter as another file, or as one of a site's runs.
func checkOverlap(site string, files []*Imported, runs []run) error {
	const advice = "flows in both would count twice; leave that time out, or use --force if they hold different flows"
	byExporter := map[netip.Addr][]*Imported{}
	for _, f := range files {
		for exporter := range f.extents {
			byExporter[exporter] = append(byExporter[exporter], f)
		}
	}
	for _, exporter := range slices.SortedFunc(maps.Keys(byExporter), netip.Addr.Compare) {
		files := byExporter[exporter]
		slices.SortStableFunc(files, func(a, b *Imported) int {
			return cmp.Compare(a.extents[exporter].Received[0], b.extents[exporter].Received[0])
		})
		earlier := slices.DeleteFunc(slices.Clone(runs), func(r run) bool {
			_, has := r.Extents[exporter]
			return !has || r.Site != site
		})
		for i, f := range files {
			own := f.extents[exporter]
			for _, next := range files[i+1:] {
				if next.extents[exporter].Received[0] >= own.Received[1] {
					break
				} else if when, ok := own.overlap(next.extents[exporter]); ok {
					return fmt.Errorf("%s and %s both cover %v %s, and %s", f.Path, next.Path, exporter, when, advice)
				}
			}
			for _, r := range earlier {
				if when, ok := own.overlap(r.Extents[exporter]); ok {
					return fmt.Errorf("%s and the import of %s both cover %v %s, and %s", f.Path, r.Time.Time().Format(time.RFC3339), exporter, when, advice)
				}
			}
		}
	}
	return nil
}
