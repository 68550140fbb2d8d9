package mitigate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// RequestLife is how long a request to block or approve is valid. The client waits
// a little longer, so no detector acts on a request after the client has given up.
const RequestLife = 20 * time.Second

// Attacks finds stored attacks.
type Attacks interface {
	Get(id string) *attack.Attack
	List() []*attack.Attack
}

// Handle carries out a request. It logs at least one action with the request's id.
func (m *Machine) Handle(q *mitigation.Request, attacks Attacks, now time.Time) {
	var rules []*mitigation.Rule
	var err error
	switch longest := int64(m.config.MaxDuration / time.Second); {
	case q.Verb == mitigation.Unblock: // however late, since it can only let traffic through
		rules, err = m.unblock(q, attacks, now)
	case m.config.Mode == config.ModeSuggest:
		err = errSuggestOnly
	case now.Sub(q.Time) > RequestLife:
		err = fmt.Errorf("the request is %v old; if a detector was running, synchronize the clocks of the two hosts", now.Sub(q.Time).Round(time.Second))
	case q.Seconds < 0 || q.Seconds > longest:
		err = fmt.Errorf("a rule may last at most %s, the limit of detect.mitigation.max_duration", config.FormatDuration(m.config.MaxDuration))
	case q.Verb == mitigation.Approve:
		if rules = m.where(func(r *mitigation.Rule) bool { return r.Open() && isNamedBy(r, q.Subject) }); len(rules) == 0 {
			err = fmt.Errorf("no rule for %.60q waits for approval; it may have been replaced, so see weir attacks rules", q.Subject)
		}
	case q.Verb == mitigation.Block:
		rules, err = m.block(q, attacks, now)
	default:
		err = fmt.Errorf("this detector does not know the request %.40q; upgrade it", q.Verb)
	}
	if err != nil {
		line := m.log(q.By, string(q.Verb), nil, err.Error(), now)
		line.Target, line.Refused, line.Request = q.Subject, true, q.ID
		return
	}
	for _, r := range rules {
		var err error
		if q.Verb != mitigation.Unblock {
			err = m.enforce(r, q, now)
		}
		line := m.log(q.By, string(q.Verb), r, q.Reason, now)
		if line.Request = q.ID; err != nil {
			line.Refused, line.Reason = true, err.Error()
		}
		if m.changed[r.ID] == nil && m.rules[r.ID] == nil { // it was never stored
			line.Rule = ""
		}
	}
}

// isNamedBy reports whether a subject is a rule's id, its attack's, or exactly its target.
func isNamedBy(r *mitigation.Rule, subject string) bool {
	target, ok := parseTarget(subject)
	return r.ID == subject || r.Attack == subject && subject != "" || ok && r.Target == target
}

func (m *Machine) enforce(r *mitigation.Rule, q *mitigation.Request, now time.Time) error {
	if err := m.admit(r); err != nil {
		return err
	}
	m.activate(r, q.By, q.Reason, q.Seconds, now)
	if r.Manual = r.Manual || q.Seconds > 0; m.rules[r.ID] == nil {
		m.add(r)
	}
	for _, other := range m.byAttack[r.Attack] {
		if other.Open() && other.Target == r.Target {
			m.set(other, mitigation.Lapsed, q.By+" chose another rule", now)
		}
	}
	return nil
}

// block returns the rules that a request asks for. If an equal rule exists, it returns that one.
func (m *Machine) block(q *mitigation.Request, attacks Attacks, now time.Time) (rules []*mitigation.Rule, err error) {
	if r := m.rules[q.Subject]; r != nil && q.Match == nil && cmp.Or(q.Method, r.Method) == r.Method {
		return []*mitigation.Rule{r}, nil
	}
	a, all, err := subjectOf(q, attacks)
	if err != nil {
		return nil, err
	}
	for _, target := range all {
		method := q.Method
		if method == "" && (q.Match != nil || q.Outbound) {
			method = mitigation.FlowSpec
		}
		r := m.draft(a, target, method, now)
		r.Manual, r.Outbound = true, r.Outbound || q.Outbound
		match := *cmp.Or(q.Match, &mitigation.Match{})
		if r.Outbound {
			match.Destination, match.Source = match.Source, target.Prefix
		} else {
			match.Destination = target.Prefix
		}
		r.SetMatches([]mitigation.Match{match})
		// An attack's id asks for a rule that fits the attack. An address without conditions asks for all its traffic.
		if q.Match == nil && a != nil && a.ID == q.Subject {
			samples := r.Base().Select(a.Signature)
			if len(samples) == 0 && r.Method == mitigation.FlowSpec {
				continue
			}
			m.fit(r, a, samples)
		}
		assess(r, a)
		same := m.where(func(other *mitigation.Rule) bool { return other.Method == r.Method && other.Text == r.Text })
		rules = append(rules, append(same, r)[0])
	}
	if len(rules) == 0 {
		return nil, errors.New("too little is known of this attack to choose a rule; name its target, and what to drop")
	}
	return rules, nil
}

// subjectOf returns the targets that a request names, and the attack on them, if there is one.
func subjectOf(q *mitigation.Request, attacks Attacks) (*attack.Attack, []attack.Target, error) {
	if a := attacks.Get(q.Subject); a != nil && a.State != attack.Active {
		return nil, nil, fmt.Errorf("that attack has ended; to block its target anyway, name %v", a.Target)
	} else if a != nil {
		return a, targets(a), nil
	}
	target, ok := parseTarget(q.Subject)
	if !ok {
		return nil, nil, fmt.Errorf("%.60q is not an attack's id, an address or a prefix", q.Subject)
	}
	for _, a := range attacks.List() {
		if a.State == attack.Active && a.Target == target && q.Outbound == (a.Direction == attack.Outbound) {
			return a, []attack.Target{target}, nil
		}
	}
	return nil, []attack.Target{target}, nil
}

// unblock withdraws the rules in force that a request names.
func (m *Machine) unblock(q *mitigation.Request, attacks Attacks, now time.Time) ([]*mitigation.Rule, error) {
	a := attacks.Get(q.Subject)
	target, isTarget := parseTarget(q.Subject)
	overlaps := func(r *mitigation.Rule) bool { return isTarget && r.Target.Overlaps(target.Prefix) }
	rules := m.where(func(r *mitigation.Rule) bool {
		named := isNamedBy(r, q.Subject) || a != nil && r.Concerns(a) || overlaps(r) && r.Target.Bits() >= target.Bits()
		return named && r.State == mitigation.Active && !r.Created.After(q.Time.Add(RequestLife))
	})
	if len(rules) == 0 {
		if wider := slices.DeleteFunc(m.Active(), func(r *mitigation.Rule) bool { return !overlaps(r) }); len(wider) > 0 {
			return nil, fmt.Errorf("%v has no rule of its own, but lies within %v; unblock that", target, wider[0].Target)
		}
		return nil, fmt.Errorf("no rule for %.60q is in force", q.Subject)
	}
	for _, r := range rules {
		// Tied to an attack that is under way, it is listed among that attack's rules.
		for _, a := range attacks.List() {
			if a.State == attack.Active && r.Attack != a.ID && r.Concerns(a) {
				r.Attack = a.ID
				m.add(r)
			}
		}
		m.set(r, mitigation.Withdrawn, cmp.Or(q.Reason, "by "+q.By), now)
	}
	return rules, nil
}
