package capture

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Span is the time from one moment up to another.
type Span struct{ From, To schemas.Timestamp }

// LiveSpans has, for each exporter, the spans in which the site received its flows, in order.
type LiveSpans map[netip.Addr][]Span

// liveOverlap counts a file's records that Weir has also received live, as it has while it forwards to the old collector.
type liveOverlap struct {
	live     LiveSpans
	records  int
	exporter netip.Addr // of the earliest
	span     Span       // that holds it
}

func (o *liveOverlap) add(exporter netip.Addr, received schemas.Timestamp) {
	spans := o.live[exporter]
	i, _ := slices.BinarySearchFunc(spans, received+1, func(s Span, t schemas.Timestamp) int { return cmp.Compare(s.To, t) })
	if i == len(spans) || received < spans[i].From {
		return
	}
	if o.records++; o.records == 1 || spans[i].From < o.span.From {
		o.exporter, o.span = exporter, spans[i]
	}
}

// err takes the word for the file's records: flows or datagrams.
func (o *liveOverlap) err(records string) error {
	if o.records == 0 {
		return nil
	}
	format := func(t schemas.Timestamp) string { return t.Time().UTC().Format(time.RFC3339) }
	return fmt.Errorf("%d of its %s could count twice, since Weir itself received flows from %v between %s and %s; "+
		"nothing was imported, so leave out what arrived in that time, as with nfdump -R, or use --force", o.records, records, o.exporter, format(o.span.From), format(o.span.To))
}
