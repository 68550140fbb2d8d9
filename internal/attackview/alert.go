package attackview

import (
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
)

// Alert is one time that a group of a watched query passed its level.
type Alert struct {
	ID       string            `json:"id"`
	Name     string            `json:"name" doc:"As in detect.alerts."`
	Group    map[string]string `json:"group" doc:"The value of each column that it is grouped by."`
	Label    string            `json:"label" doc:"The group, in words."`
	Key      string            `json:"key" doc:"A filter that selects the group."`
	Filter   string            `json:"filter" doc:"A filter that selects its traffic."`
	Count    string            `json:"count"`
	Unit     query.Unit        `json:"unit"`
	State    string            `json:"state" enum:"firing,resolved"`
	Side     string            `json:"side" enum:"above,below"`
	Value    float64           `json:"value" doc:"The rate when it got its state."`
	Level    float64           `json:"level" doc:"The rate at which it fired."`
	Baseline float64           `json:"baseline,omitzero" doc:"With compare, the earlier rate when it fired."`
	Start    time.Time         `json:"start"`
	End      time.Time         `json:"end,omitzero"`
	Summary  string            `json:"summary" doc:"Its state in a sentence."`
}

// The states of an alert.
const (
	Firing   = "firing"
	Resolved = "resolved"
)

// Alerts lists alerts, those that are firing first, and then the latest.
type Alerts struct {
	Alerts []Alert `json:"alerts"`
}

// ListAlerts returns at most a number of alerts.
func (s *State) ListAlerts(limit int) *Alerts {
	list := slices.Clone(s.Alerts)
	sortBy(list, func(a Alert) (bool, time.Time) { return a.State == Firing, a.Start })
	return &Alerts{list[:min(len(list), limit)]}
}

// Table returns the answer as rows.
func (list *Alerts) Table() *query.Table {
	t := &query.Table{Columns: strings.Fields("name group state start end value level unit")}
	for _, a := range list.Alerts {
		shown := func(v float64) output.Shown { return output.Shown{Value: v, Text: RateText(v, a.Unit)} }
		t.Rows = append(t.Rows, []any{a.Name, a.Label, a.State, second(a.Start), second(a.End), shown(a.Value), shown(a.Level), a.Unit})
	}
	return t
}
