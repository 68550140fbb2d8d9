package query

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Cursor is a place in a list of flows: Skip rows on from the first that was
// received at or before Time. So flows that arrive meanwhile do not move it.
// The zero Cursor is the start.
type Cursor struct {
	Time int64 // Unix milliseconds
	Skip int64
}

var cursorPattern = regexp.MustCompile(`^(\d{1,13})_(-?\d{1,9})$`)

// ParseCursor reads what String wrote. Empty text is the start.
func ParseCursor(text string) (c Cursor, err error) {
	if m := cursorPattern.FindStringSubmatch(text); m != nil {
		c.Time, _ = strconv.ParseInt(m[1], 10, 64) // the pattern admits only numbers
		c.Skip, _ = strconv.ParseInt(m[2], 10, 64)
	} else if text != "" {
		err = fmt.Errorf("%.40q is not a page; give the field older or newer of an earlier answer, or leave it out to start with the newest flow", text)
	}
	return c, err
}

func (c Cursor) String() string { return fmt.Sprintf("%d_%d", c.Time, c.Skip) }

// FlowsQuestion asks for a page of single flows.
type FlowsQuestion struct {
	Traffic
	Limit int64
	Page  Cursor
}

// FlowList is a page of single flows, the newest first.
type FlowList struct {
	Answer
	Columns []string   `json:"columns"`
	Rows    [][]string `json:"rows" doc:"Each flow's values, as text. Bytes and packets are as exported, not scaled. A time that the exporter did not give is empty."`
	Total   int64      `json:"total" doc:"How many flows match, on all pages."`
	Offset  int64      `json:"offset" doc:"How many of them come before this page."`
	Older   string     `json:"older,omitempty" doc:"The page after this one, if there is one."`
	Newer   string     `json:"newer,omitempty" doc:"The page before this one, if there is one."`
}

var listedColumns = strings.Fields(`time src_addr src_port dst_addr dst_port proto bytes packets sampling_rate
	exporter in_if_name out_if_name src_as dst_as dst_prefix dst_as_path flow_start flow_end next_hop site in_vrf_name out_vrf_name`)

// flowLister reads the single flows that a question selects.
type flowLister struct {
	*job
	period  Period
	where   string // apart from time
	columns []*schemas.Column
}

func (e *Engine) listFlows(ctx context.Context, t Traffic, now time.Time) (*flowLister, error) {
	t.Raw = true
	j, t := e.beginTraffic(t, now)
	t, err := j.prepareCounting(ctx, t)
	if err != nil {
		return nil, err
	}
	l := &flowLister{job: j, period: t.Period, where: j.conditions(t)}
	for _, name := range listedColumns {
		if c := e.Columns.Find(name); c != nil {
			l.columns = append(l.columns, c)
		}
	}
	l.columns = AppendColumns(l.columns, t.By...)
	return l, nil
}

// Flows answers with a page of flows. They have the usual columns, then those of q.By.
func (e *Engine) Flows(ctx context.Context, q FlowsQuestion, now time.Time) (*FlowList, error) {
	l, err := e.listFlows(ctx, q.Traffic, now)
	if err != nil {
		return nil, err
	}
	start, err := l.resolve(ctx, q.Page)
	if err != nil {
		return nil, err
	}
	list := &FlowList{Columns: columnNames(l.columns)}
	var rows [][]string
	var next Cursor
	// Most addresses have few flows, and looking for one costs a pass over the whole range's index.
	few := q.Page == (Cursor{}) && (q.Filter.Fixes("src_addr") || q.Filter.Fixes("dst_addr"))
	if few {
		some := fmt.Sprintf("FROM (SELECT time AS Received, %s AS Flow %s LIMIT %d)", l.texts(), l.from(l.period), q.Limit+1)
		rows, next, err = l.read(ctx, "SELECT toUnixTimestamp64Milli(Received), Flow "+some+"\nORDER BY Received DESC, Flow", start, q.Limit)
		list.Total = int64(len(rows))
	}
	if err == nil && (!few || next != (Cursor{})) {
		rows, next, err = l.countAndPage(ctx, list, start, q.Limit)
	}
	if err != nil {
		return nil, err
	}
	if list.Offset += start.Skip; list.Offset > 0 {
		list.Newer = Cursor{start.Time, start.Skip - q.Limit}.String()
	}
	if next != (Cursor{}) {
		list.Older = next.String()
	}
	list.Answer, list.Rows = l.Answer, rows
	list.Tables = []string{schemas.TableFlows}
	return list, nil
}

// countAndPage fills a list's Total and Offset, and reads a page. Where flows are many, the
// last seconds before its start fill it, which spares a second pass over the period.
func (l *flowLister) countAndPage(ctx context.Context, list *FlowList, start Cursor, limit int64) (rows [][]string, next Cursor, err error) {
	const lastSeconds = 10
	var newest int64
	sql := fmt.Sprintf("SELECT toInt64(count()), toInt64(countIf(time > %s)), toUnixTimestamp64Milli(maxIf(time, time <= %[1]s)) %s", l.instant(start.Time), l.from(l.period))
	if err := l.lookUp(ctx, sql, func() {}, &list.Total, &list.Offset, &newest); err != nil {
		return nil, next, err
	}
	if end := (Period{newest/1000 - lastSeconds, l.period.To}); end.From > l.period.From {
		if rows, next, err = l.page(ctx, end, start, limit); err != nil || next != (Cursor{}) {
			return rows, next, err
		}
	}
	return l.page(ctx, l.period, start, limit)
}

func (l *flowLister) from(p Period) string { return "FROM flows WHERE " + l.during(p) + l.where }

// instant passes Unix milliseconds as a parameter that can be compared with the column time.
func (l *flowLister) instant(milliseconds int64) string {
	return l.params.Add("String", time.UnixMilli(milliseconds).UTC().Format(time.DateTime+".000"))
}

// resolve returns the same place with a time, and a Skip that is not negative.
func (l *flowLister) resolve(ctx context.Context, c Cursor) (Cursor, error) {
	if c.Time == 0 || c.Time > l.period.To*1000 {
		c.Time = l.period.To * 1000
	}
	if c.Skip >= 0 {
		return c, nil
	}
	sql := fmt.Sprintf("SELECT toUnixTimestamp64Milli(max(time)), toInt64(count()) FROM (SELECT time %s AND time > %s ORDER BY time LIMIT %d WITH TIES)",
		l.from(l.period), l.instant(c.Time), -c.Skip)
	var newest, passed int64
	err := l.lookUp(ctx, sql, func() {}, &newest, &passed)
	return Cursor{max(c.Time, newest), max(0, passed+c.Skip)}, err
}

// page reads up to limit flows of a period. It returns where the rest starts,
// or the zero Cursor if there is none.
func (l *flowLister) page(ctx context.Context, p Period, start Cursor, limit int64) (rows [][]string, next Cursor, err error) {
	// Flows of one millisecond are ordered by their text, so that pages agree. The
	// subquery spares writing that text for all the flows of the period.
	sql := fmt.Sprintf(`SELECT toUnixTimestamp64Milli(time) AS Milliseconds, %s AS Flow
%s AND time <= %s
  AND time >= (SELECT min(time) FROM (SELECT time %[2]s AND time <= %[3]s ORDER BY time DESC LIMIT %[4]d))
ORDER BY time DESC, Flow LIMIT %[5]d OFFSET %[6]d`,
		l.texts(), l.from(p), l.instant(start.Time), start.Skip+limit+1, limit+1, start.Skip)
	return l.read(ctx, sql, start, limit)
}

// texts is the SQL for a flow's row.
func (l *flowLister) texts() string {
	var texts []string
	for _, c := range l.columns {
		texts = append(texts, asText(c, l.column(c)))
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

// read runs a statement for a page and one flow more, each after the millisecond of its receipt.
func (l *flowLister) read(ctx context.Context, sql string, start Cursor, limit int64) (rows [][]string, next Cursor, err error) {
	var received int64
	var flow []string
	place := start
	err = l.run(ctx, sql, func() {
		if received != place.Time {
			place = Cursor{Time: received}
		}
		if int64(len(rows)) == limit {
			next = place
			return
		}
		place.Skip++
		row := make([]string, len(flow))
		for i, c := range l.columns {
			if c.Kind != schemas.KindTime || !strings.HasPrefix(flow[i], "1970-01-01 00:00:00") {
				row[i] = readable(c, flow[i])
			}
		}
		rows = append(rows, row)
	}, &received, &flow)
	return rows, next, err
}

// Table returns the answer as rows.
func (list *FlowList) Table() *Table {
	t := &Table{Columns: list.Columns, Notes: list.Notes}
	for _, row := range list.Rows {
		t.add(anys(row)...)
	}
	return t
}

func anys(texts []string) []any {
	values := make([]any, len(texts))
	for i, text := range texts {
		values[i] = text
	}
	return values
}
