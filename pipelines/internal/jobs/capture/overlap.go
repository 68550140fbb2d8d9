package capture

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/pipelines/internal/jobs/capture/flowfile"
	"github.com/weirflow/weir/schemas"
)

// Span is the time from one moment up to another.
type Span struct{ From, To schemas.Timestamp }

// LiveSpans has, for each exporter, the spans throughout which the site received its flows, in order.
type LiveSpans map[netip.Addr][]Span

// overlap counts a file's flows that Weir has also received live, as it has while it forwards to the old collector.
type overlap struct {
	live     LiveSpans
	flows    int
	exporter netip.Addr // of the earliest
	span     Span       // that holds it
}

func (o *overlap) add(r *flowfile.Record) {
	spans := o.live[r.Exporter]
	i, _ := slices.BinarySearchFunc(spans, r.Time+1, func(s Span, t schemas.Timestamp) int { return cmp.Compare(s.To, t) })
	if i == len(spans) || r.Time < spans[i].From {
		return
	}
	if o.flows++; o.flows == 1 || spans[i].From < o.span.From {
		o.exporter, o.span = r.Exporter, spans[i]
	}
}

func (o *overlap) err() error {
	if o.flows == 0 {
		return nil
	}
	format := func(t schemas.Timestamp) string { return t.Time().UTC().Format(time.RFC3339) }
	return fmt.Errorf("%d of its flows would count twice, since Weir itself received those of %v from before %s until %s; "+
		"nothing was imported, so end the input where Weir began, as with nfdump -t, or use --force", o.flows, o.exporter, format(o.span.From), format(o.span.To))
}
