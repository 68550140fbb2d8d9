package respond

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/respond/notify"
)

// eventHorizon is how long after a change its event is derived, and remembered as sent.
const eventHorizon = 24 * time.Hour

func isRecent(t, now time.Time) bool { return now.Sub(t) < eventHorizon }

// newEvents derives from what is stored the events that the outbox does not have.
func (a *active) newEvents(now time.Time) (events []*notify.Event) {
	for _, x := range slices.Backward(a.recent) {
		if x.Imported && !isRecent(x.Seen, now) { // a year of history must not page anyone
			continue
		}
		for i := range x.Events {
			// The outbox forgets old events, and an import can update an old attack.
			if id := fmt.Sprintf("%s/%d", x.ID, i); isRecent(x.Events[i].At, now) && !a.outbox.Has(id) {
				events = append(events, a.attackEvent(id, x, &x.Events[i]))
			}
		}
	}
	for _, x := range a.alerts {
		for _, state := range slices.Compact([]string{attackview.Firing, x.State}) {
			if id := x.ID + "/" + state; (x.State == attackview.Firing || isRecent(x.End, now)) && !a.outbox.Has(id) {
				events = append(events, a.alertEvent(id, &x, state))
			}
		}
	}
	for ; a.notified < len(a.log); a.notified++ {
		if line := &a.log[a.notified]; isRecent(line.Time, now) && !a.outbox.Has(line.ID) {
			events = append(events, a.actionEvent(line))
		}
	}
	return events
}

func marshal(record any) []byte {
	b, _ := json.Marshal(record) // it has been stored as JSON
	return b
}

func (a *active) link(page string, values url.Values) string {
	if a.config.ConsoleURL == "" {
		return ""
	}
	return strings.TrimSuffix(strings.TrimRight(a.config.ConsoleURL, "/")+"/"+page+"?"+values.Encode(), "?")
}

func (a *active) attackEvent(id string, x *attack.Attack, event *attack.Event) *notify.Event {
	record := struct {
		attack.Attack
		Rules []mitigation.Rule `json:"rules"`
	}{*x, []mitigation.Rule{}}
	record.Signature, record.Normal = nil, nil
	for _, r := range a.rules {
		if r.Concerns(x) {
			record.Rules = append(record.Rules, r)
		}
	}
	slices.SortFunc(record.Rules, func(p, q mitigation.Rule) int { return p.Created.Compare(q.Created) })
	e := &notify.Event{
		ID: id, Subject: x.ID, Class: notify.Attacks, Type: string(event.Type), Time: event.At, Since: x.Start,
		Text: describe(x, event, record.Rules), Link: a.link("attacks", url.Values{"id": {x.ID}}), Record: marshal(record),
		Labels: map[string]string{
			"alertname": "WeirAttack", "severity": "critical",
			"attack": x.ID, "direction": string(x.Direction), "target": x.Target.String(), "kind": string(x.Kind),
		},
	}
	if x.Customer != "" {
		e.Labels["customer"] = x.Customer
	}
	if event.Type == attack.EventEnd {
		e.Until = cmp.Or(x.End, event.At)
	}
	return e
}

// describe summarizes an attack in a few lines of text.
func describe(x *attack.Attack, event *attack.Event, rules []mitigation.Rule) string {
	word, kind := "on", strings.ReplaceAll(string(x.Kind), "_", " ")
	if x.Direction == attack.Outbound {
		word = "from"
	}
	if x.Vector != "" {
		kind += " (" + x.Vector + ")"
	}
	target := x.Target.String()
	if name := cmp.Or(x.Customer, x.Network); name != "" {
		target += " (" + name + ")"
	}
	verb := map[attack.EventType]string{
		attack.EventStart: "started", attack.EventEscalation: "escalated", attack.EventEnd: "ended after " + x.End.Sub(x.Start).Round(time.Second).String(),
	}[event.Type]
	lines := []string{fmt.Sprintf("Attack %s %s %s: %s, peak %s and %s", word, target, verb, kind,
		attackview.RateText(event.BPS, query.Bits), attackview.RateText(event.PPS, query.Packets))}
	if x.Late {
		lines[0] += "; found late, it began at " + x.Start.UTC().Format(time.DateTime) + " UTC"
	}
	var links, sources []string
	for _, l := range x.Links[:min(3, len(x.Links))] {
		links = append(links, fmt.Sprintf("%s %s (%.0f%%)", cmp.Or(l.ExporterName, l.Exporter.String()), cmp.Or(l.InIfName, fmt.Sprint("#", l.InIf)), 100*l.Share))
	}
	for _, s := range x.SourceASes[:min(3, len(x.SourceASes))] {
		if s.AS != 0 {
			sources = append(sources, fmt.Sprintf("AS%d (%.0f%%)", s.AS, 100*s.Share))
		}
	}
	if len(links) > 0 {
		lines = append(lines, "Entry links: "+strings.Join(links, ", "))
	}
	if len(sources) > 0 {
		lines = append(lines, "Source ASes: "+strings.Join(sources, ", "))
	}
	for _, r := range rules {
		if !r.Current() {
			continue
		}
		line := fmt.Sprintf("Rule, %s: %s %s. Share of the attack that it matches: %s. Share of normal traffic: %s.", r.State, r.Method, r.Text, attackview.ShareText(r.Covers), attackview.ShareText(r.NormalShare))
		if r.Reason != "" {
			line += " Reason: " + r.Reason + "."
		}
		if r.State == mitigation.Pending {
			line += " To announce it: weir attacks approve " + r.ID
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

var notInLabel = regexp.MustCompile(`[^a-z0-9_]`)

func (a *active) alertEvent(id string, x *attackview.Alert, state string) *notify.Event {
	e := &notify.Event{
		ID: id, Subject: x.ID, Class: notify.Alerts, Type: state, Time: x.Start, Since: x.Start, Text: "Alert " + x.Summary, Record: marshal(x),
		Link:   a.link("explore", url.Values{"filter": {x.Filter}, "unit": {string(x.Unit)}, "count": {x.Count}}),
		Labels: map[string]string{"alertname": x.Name, "severity": "warning"},
	}
	for column, value := range x.Group {
		e.Labels[notInLabel.ReplaceAllString(column, "_")] = value
	}
	if state == attackview.Resolved {
		e.Time, e.Until, e.Text = x.End, x.End, "Resolved "+x.Summary
	}
	return e
}

// subjectOf keeps the lines about one rule in order.
func subjectOf(line *mitigation.Action) string { return cmp.Or(line.Rule, line.ID) }

func (a *active) actionEvent(line *mitigation.Action) *notify.Event {
	text := fmt.Sprintf("Mitigation: %s %s, by %s", line.Action, line.Target, line.By)
	if line.Refused {
		text += ", was refused"
	}
	return &notify.Event{
		ID: line.ID, Subject: subjectOf(line), Class: notify.Actions, Type: line.Action, Time: line.Time, Record: marshal(line),
		Text: strings.TrimSpace(text + "\n" + line.Text + "\n" + line.Reason), Link: a.link("attacks", nil),
		Since: line.Time, Until: line.Time.Add(5 * time.Minute),
		Labels: map[string]string{"alertname": "WeirMitigation", "severity": "info", "action": line.Action, "target": line.Target, "id": line.ID},
	}
}
