package query

import (
	"context"
	"fmt"
	"maps"
	"time"
)

// exportRows is the most flows that an export holds, here or in ClickHouse's sort.
const exportRows = 20_000

// FlowExport reads all the flows that a question selects, the newest first, a page at a time.
type FlowExport struct {
	Columns []string
	Total   int64 // the flows that matched at the start

	lister  *flowLister
	windows []Period // those that are left, the newest first
	next    Cursor   // within the first
}

// ExportFlows starts an export. It cuts the range into windows that have about a
// page of flows, so that no page has to search the whole range. A window is at
// least five minutes, by which the table is ordered.
func (e *Engine) ExportFlows(ctx context.Context, t Traffic, now time.Time) (*FlowExport, error) {
	l, err := e.listFlows(ctx, t, now)
	if err != nil {
		return nil, err
	}
	x := &FlowExport{Columns: columnNames(l.columns), lister: l}
	var start, flows, held int64
	sql := fmt.Sprintf("SELECT toInt64(toStartOfFiveMinutes(time)) AS Start, toInt64(count()) %s GROUP BY Start ORDER BY Start DESC", l.from(l.period))
	return x, l.lookUp(ctx, sql, func() {
		if len(x.windows) == 0 || held+flows > exportRows {
			x.windows, held = append(x.windows, Period{To: min(start+5*minute, l.period.To)}), 0
		}
		x.windows[len(x.windows)-1].From = max(start, l.period.From)
		x.Total, held = x.Total+flows, held+flows
	}, &start, &flows)
}

// More reports whether there is a page left to read.
func (x *FlowExport) More() bool { return len(x.windows) > 0 }

// Next reads a page, as the rows of a table.
func (x *FlowExport) Next(ctx context.Context) ([][]any, error) {
	// A copy, since a job keeps the text and the parameters of all its statements.
	l, j, window := *x.lister, *x.lister.job, x.windows[0]
	l.job, j.params, j.partySQL = &j, maps.Clone(j.params), maps.Clone(j.partySQL) // that SQL refers to the parameters
	if x.next == (Cursor{}) {
		x.next.Time = window.To * 1000
	}
	rows, next, err := l.page(ctx, window, x.next, exportRows)
	if x.next = next; next == (Cursor{}) {
		x.windows = x.windows[1:]
	}
	return (&FlowList{Rows: rows}).Table().Rows, err
}
