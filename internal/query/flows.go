package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// FlowList is single flows, the newest first.
type FlowList struct {
	Answer
	Columns []string   `json:"columns"`
	Rows    [][]string `json:"rows" doc:"Each flow's values, as text. Bytes and packets are as exported, not scaled."`
}

var listedColumns = strings.Fields(`time src_addr src_port dst_addr dst_port proto bytes packets sampling_rate
	exporter in_if_name out_if_name src_as dst_as dst_prefix dst_as_path`)

// Flows answers with the newest flows. They have the usual columns, then those of t.By.
func (e *Engine) Flows(ctx context.Context, t Traffic, limit int64, now time.Time) (*FlowList, error) {
	t.Raw = true
	j, t := e.beginTraffic(t, now)
	t, err := j.prepareCounting(ctx, t)
	if err != nil {
		return nil, err
	}
	var columns []*schemas.Column
	var texts []string
	for _, name := range slices.Concat(listedColumns, columnNames(t.By)) {
		if c := e.Columns.Find(name); c != nil && !slices.Contains(columns, c) {
			columns, texts = append(columns, c), append(texts, asText(c, filter.Identifier(name)))
		}
	}
	sql := fmt.Sprintf("SELECT [%s] AS Flow\nFROM flows\nWHERE %s%s\nORDER BY time DESC LIMIT %s",
		strings.Join(texts, ", "), j.during(t.Period), j.conditions(t), j.number(limit))
	list := &FlowList{Columns: columnNames(columns)}
	var flow []string
	err = j.run(ctx, sql, func() {
		row := make([]string, len(flow))
		for i, c := range columns {
			row[i] = readable(c, flow[i])
		}
		list.Rows = append(list.Rows, row)
	}, &flow)
	list.Answer, list.Tables = j.Answer, []string{"flows"}
	return list, err
}
