// Package attackview answers questions about attacks, the rules against them and
// alerts, for both the commands and the console. It needs no database.
package attackview

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/query"
)

// State is everything that is stored about attacks. A caller may change its rules, but not its attacks.
type State struct {
	Mode    string // of the latest detector; empty if none has run
	Attacks []*attack.Attack
	Rules   []mitigation.Rule
	Actions []mitigation.Action
	Alerts  []Alert
}

// Question selects attacks. A zero field selects all.
type Question struct {
	From, To time.Time
	State    attack.State
	Target   netip.Prefix
	Limit    int
}

// Row is an attack in brief.
type Row struct {
	ID         string           `json:"id"`
	Target     attack.Target    `json:"target" doc:"An address or a prefix."`
	Kind       attack.Kind      `json:"kind"`
	Vector     string           `json:"vector,omitempty"`
	Direction  attack.Direction `json:"direction" enum:"inbound,outbound"`
	Customer   string           `json:"customer,omitempty"`
	Start      time.Time        `json:"start"`
	End        time.Time        `json:"end,omitzero" doc:"Absent while it is under way."`
	PeakBPS    float64          `json:"peak_bps"`
	PeakPPS    float64          `json:"peak_pps"`
	State      attack.State     `json:"state" enum:"active,ended"`
	Late       bool             `json:"late" doc:"It was found in a backlog or an import, not as it began."`
	Mitigation mitigation.State `json:"mitigation" doc:"The state of the rule against it that got furthest. Empty if there is none."`
}

// List is attacks, those under way first, and then the latest.
type List struct {
	Attacks []Row    `json:"attacks"`
	Total   int      `json:"total" doc:"How many match, past the limit too."`
	Notes   []string `json:"notes"`
}

// sortBy puts what is current first, and then the latest.
func sortBy[T any](list []T, key func(T) (current bool, at time.Time)) {
	rank := map[bool]int{false: 1}
	slices.SortStableFunc(list, func(a, b T) int {
		aCurrent, aTime := key(a)
		bCurrent, bTime := key(b)
		return cmp.Or(rank[aCurrent]-rank[bCurrent], bTime.Compare(aTime))
	})
}

// progress orders the states of rules. An attack's row shows the last of these that any of its rules has.
var progress = []mitigation.State{
	"", mitigation.Lapsed, mitigation.Suggested, mitigation.Expired, mitigation.Withdrawn, mitigation.Refused, mitigation.Pending, mitigation.Active,
}

// List answers a question.
func (s *State) List(q Question) *List {
	found := slices.DeleteFunc(slices.Clone(s.Attacks), func(a *attack.Attack) bool {
		overlaps := func(t attack.Target) bool { return t.Overlaps(q.Target) }
		return !q.To.IsZero() && !a.Start.Before(q.To) || a.State != attack.Active && a.End.Before(q.From) ||
			q.State != "" && a.State != q.State || q.Target.IsValid() && !slices.ContainsFunc(a.Targets(), overlaps)
	})
	sortBy(found, func(a *attack.Attack) (bool, time.Time) { return a.State == attack.Active, a.Start })
	list := &List{Total: len(found)}
	for _, a := range found[:min(len(found), q.Limit)] {
		row := Row{a.ID, a.Target, a.Kind, a.Vector, a.Direction, a.Customer, a.Start, a.End, a.PeakBPS, a.PeakPPS, a.State, a.Late, ""}
		for i := range s.Rules {
			if r := &s.Rules[i]; r.Concerns(a) && slices.Index(progress, r.State) > slices.Index(progress, row.Mitigation) {
				row.Mitigation = r.State
			}
		}
		list.Attacks = append(list.Attacks, row)
	}
	if len(found) > q.Limit {
		list.Notes = append(list.Notes, fmt.Sprintf("These are the latest %d of %d attacks.", q.Limit, len(found)))
	}
	if s.Mode == "" && len(s.Attacks) == 0 {
		list.Notes = append(list.Notes, "No detector has run yet, so attacks are unknown. Start weir detect, or weir up.")
	}
	return list
}

// Detail is one attack, and what was done about it.
type Detail struct {
	Attack  attack.Attack       `json:"attack"`
	Filter  string              `json:"filter" doc:"Selects the target's flows."`
	Mode    string              `json:"mode" enum:",suggest,approve,automatic" doc:"The mode of mitigation."`
	Rules   []mitigation.Rule   `json:"rules"`
	Actions []mitigation.Action `json:"actions"`
}

// Detail returns an attack, or an input error if there is none with the id.
func (s *State) Detail(id string) (*Detail, error) {
	i := slices.IndexFunc(s.Attacks, func(a *attack.Attack) bool { return a.ID == id })
	if i < 0 {
		return nil, query.Invalid("id", "no attack has the id %.60q", id)
	}
	a := s.Attacks[i]
	d := &Detail{Attack: *a, Filter: Filter(a), Mode: s.Mode}
	d.Rules = s.rules(func(r *mitigation.Rule) bool { return r.Concerns(a) })
	d.Actions = s.actions(func(line *mitigation.Action) bool {
		return line.Attack == id || line.Target == id || slices.ContainsFunc(d.Rules, func(r mitigation.Rule) bool { return r.ID == line.Rule })
	})
	return d, nil
}

// Filter selects the flows of an attack's target, in the console's filter language.
func Filter(a *attack.Attack) string {
	column := "dst_addr"
	if a.Direction == attack.Outbound {
		column = "src_addr"
	}
	var targets []string
	for _, t := range a.Targets() {
		targets = append(targets, t.String())
	}
	if len(targets) == 1 {
		return column + " = " + targets[0]
	}
	return column + " in (" + strings.Join(targets, ", ") + ")"
}

func (s *State) rules(keep func(*mitigation.Rule) bool) []mitigation.Rule {
	list := slices.DeleteFunc(slices.Clone(s.Rules), func(r mitigation.Rule) bool { return !keep(&r) })
	sortBy(list, func(r mitigation.Rule) (bool, time.Time) { return r.Current(), r.Changed })
	return list
}

func (s *State) actions(keep func(*mitigation.Action) bool) []mitigation.Action {
	list := slices.DeleteFunc(slices.Clone(s.Actions), func(line mitigation.Action) bool { return !keep(&line) })
	sortBy(list, func(line mitigation.Action) (bool, time.Time) { return false, line.Time })
	return list
}

// Rules lists rules, the latest first.
type Rules struct {
	Mode  string            `json:"mode" enum:",suggest,approve,automatic" doc:"The mode of mitigation. Empty if no detector has run."`
	Rules []mitigation.Rule `json:"rules"`
	Notes []string          `json:"notes"`
}

// ListRules returns the rules that are in force or proposed, or else all.
func (s *State) ListRules(all bool, limit int) *Rules {
	list := s.rules(func(r *mitigation.Rule) bool { return all || r.Current() })
	return s.answer(list[:min(len(list), limit)])
}

func (s *State) answer(rules []mitigation.Rule) *Rules {
	answer := &Rules{Mode: s.Mode, Rules: rules}
	for _, r := range rules {
		if r.State == mitigation.Active && len(r.Peers) == 0 {
			answer.Notes = append(answer.Notes, fmt.Sprintf("No router has the rule %s for %v. Weir sends it when a BGP session with that address family is up; see weir status.", r.ID, r.Target))
		}
	}
	return answer
}

// Outcome returns the rules that a request changed, or nil if it has not been answered.
// If all of it was refused, that is an input error.
func (s *State) Outcome(request string) (*Rules, error) {
	var done, refusals []string
	for _, line := range s.Actions {
		if line.Request == request && line.Refused {
			refusals = append(refusals, line.Reason)
		} else if line.Request == request {
			done = append(done, line.Rule)
		}
	}
	if len(done) == 0 && len(refusals) > 0 {
		return nil, query.Invalid("target", "%s", strings.Join(refusals, "; "))
	} else if len(done) == 0 {
		return nil, nil
	}
	answer := s.answer(s.rules(func(r *mitigation.Rule) bool { return slices.Contains(done, r.ID) }))
	for _, reason := range refusals {
		answer.Notes = append(answer.Notes, "A part was refused: "+reason+".")
	}
	return answer, nil
}

// Log lists who did what, the latest first.
type Log struct {
	Actions []mitigation.Action `json:"actions"`
}

// Log returns at most a number of actions.
func (s *State) Log(limit int) *Log {
	list := s.actions(func(*mitigation.Action) bool { return true })
	return &Log{list[:min(len(list), limit)]}
}
