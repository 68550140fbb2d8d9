// Package mitigation describes the rules that Weir announces against attacks, and
// chooses them. It does no I/O and has no clock. docs/reference/mitigation.md is its manual.
package mitigation

import (
	"strings"
	"time"

	"github.com/weirflow/weir/internal/attack"
)

// Method is the way in which routers are told to drop traffic.
type Method string

// The methods.
const (
	FlowSpec  Method = "flowspec"
	Blackhole Method = "blackhole"
)

// State is the state of a rule.
type State string

// The states. Only an active rule is announced.
const (
	Suggested State = "suggested" // Weir announces nothing in this mode
	Pending   State = "pending"   // it waits for approval
	Refused   State = "refused"   // by a guard
	Active    State = "active"
	Expired   State = "expired"
	Withdrawn State = "withdrawn" // by a person, or because the config no longer allows it
	Lapsed    State = "lapsed"    // its attack ended before anyone approved it
)

// Rule is traffic that routers drop, or could be told to.
type Rule struct {
	ID       string        `json:"id"`
	Attack   string        `json:"attack,omitempty" doc:"The attack's id. Absent if it was made by hand for an address."`
	Target   attack.Target `json:"target" doc:"What it protects, or the source of an outbound attack."`
	Outbound bool          `json:"outbound,omitzero"`
	Method   Method        `json:"method" enum:"flowspec,blackhole"`
	Matches  []Match       `json:"matches" doc:"Each is one BGP route."`
	Text     string        `json:"text" doc:"The matches, in words."`
	State    State         `json:"state" enum:"suggested,pending,refused,active,expired,withdrawn,lapsed"`
	Reason   string        `json:"reason,omitempty" doc:"Why it has this state."`
	Manual   bool          `json:"manual,omitzero" doc:"A person made it, or set its duration."`
	By       string        `json:"by,omitempty" doc:"Who put it in force."`

	Covers      *float64 `json:"covers,omitempty" doc:"The share of the attack that it hits, from 0 to 1. Absent if unknown."`
	NormalShare *float64 `json:"normal_share,omitempty" doc:"The share of the target's normal packets that it would also hit, from 0 to 1. Absent if unknown."`

	Created time.Time `json:"created"`
	Changed time.Time `json:"changed" doc:"When it got its state."`
	Expires time.Time `json:"expires,omitzero" doc:"When an active rule ends, unless it is kept longer."`
	Seconds int64     `json:"seconds,omitzero" doc:"How long it lasts after the last sign of need."`
	Kept    bool      `json:"kept,omitzero" doc:"It has been kept past its first expiry."`
	Peers   []string  `json:"peers" doc:"The BGP peers that have been sent it, and are up."`
}

// Current reports whether the rule is in force or proposed.
func (r *Rule) Current() bool { return r.State == Active || r.Open() }

// Open reports whether the rule is proposed: it is not in force, but can still be approved.
func (r *Rule) Open() bool { return r.State == Suggested || r.State == Pending || r.State == Refused }

// Base returns the match of all the target's traffic.
func (r *Rule) Base() *Match {
	if r.Outbound {
		return &Match{Source: r.Target.Prefix}
	}
	return &Match{Destination: r.Target.Prefix}
}

// Concerns reports whether the rule was made for an attack, or is in force against it.
func (r *Rule) Concerns(a *attack.Attack) bool {
	return r.Attack == a.ID || r.State == Active && a.State == attack.Active && r.Outbound == (a.Direction == attack.Outbound) &&
		a.Target.Within(r.Target)
}

// SetMatches sets the matches, and their text.
func (r *Rule) SetMatches(matches []Match) {
	r.Matches = matches
	r.Text = r.each("; ", (*Match).String)
}

// Filter selects the rule's traffic in the console's filter language.
func (r *Rule) Filter() string { return "(" + r.each(" or ", (*Match).Filter) + ")" }

func (r *Rule) each(separator string, text func(*Match) string) string {
	var parts []string
	for i := range r.Matches {
		parts = append(parts, text(&r.Matches[i]))
	}
	return strings.Join(parts, separator)
}

// Verb is what a person asks for.
type Verb string

// The verbs.
const (
	Block   Verb = "block"
	Unblock Verb = "unblock"
	Approve Verb = "approve"
)

// Request asks the active detector to change the rules.
type Request struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	By      string    `json:"by"`
	Verb    Verb      `json:"verb"`
	Subject string    `json:"subject"` // an attack's id, a rule's id, an address or a prefix
	Reason  string    `json:"reason,omitempty"`

	// For Block. With none of the first three, an attack gets the rule that Weir would choose.
	Method   Method `json:"method,omitempty"`
	Match    *Match `json:"match,omitempty"` // without the target
	Outbound bool   `json:"outbound,omitzero"`
	Seconds  int64  `json:"seconds,omitzero"`
}

// Weir is the name under which the detector's own actions are logged.
const Weir = "weir"

// Action is a line of the log of who did what.
type Action struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	By      string    `json:"by" doc:"A user, or weir for what it did by itself."`
	Action  string    `json:"action" enum:"block,approve,unblock,keep,expire,withdraw"`
	Refused bool      `json:"refused" doc:"It was asked for, and not done."`
	Target  string    `json:"target"`
	Rule    string    `json:"rule,omitempty" doc:"The rule's id."`
	Attack  string    `json:"attack,omitempty" doc:"The attack's id."`
	Text    string    `json:"text,omitempty" doc:"The rule, in words."`
	Reason  string    `json:"reason,omitempty"`
	Request string    `json:"request,omitempty" doc:"The id of the request that it answers."`
}
