// Package mitigate decides which rules are in force: it proposes them for attacks,
// carries out what people ask, guards both, and lets rules expire. It does no I/O
// and has no clock.
package mitigate

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// Machine holds the rules. One goroutine uses it.
type Machine struct {
	// Truncate says how much of an address the attacks' samples have.
	Truncate config.Truncate

	config    *config.Mitigation
	protects  func(netip.Prefix) bool
	rules     map[string]*mitigation.Rule // those that are active or open
	byAttack  map[string][]*mitigation.Rule
	withdrawn []*mitigation.Rule // those that may concern an attack that is under way
	started   time.Time

	changed map[string]*mitigation.Rule
	actions []mitigation.Action
}

// New resumes with the stored rules, and withdraws those that the config no longer allows.
func New(c *config.Mitigation, protects func(netip.Prefix) bool, stored []mitigation.Rule, now time.Time) *Machine {
	m := &Machine{
		Truncate: config.Truncate{IPv4: 32, IPv6: 128}, config: c, protects: protects, started: now,
		rules: map[string]*mitigation.Rule{}, byAttack: map[string][]*mitigation.Rule{}, changed: map[string]*mitigation.Rule{},
	}
	for _, r := range stored {
		if m.add(&r); r.State == mitigation.Withdrawn {
			m.withdrawn = append(m.withdrawn, &r)
		}
	}
	routes := 0
	for _, r := range m.Active() {
		err := m.guardBySettings(r)
		switch {
		case !r.Expires.After(now):
			m.expire(r, now)
		case c.Mode == config.ModeSuggest:
			m.withdraw(r, "detect.mitigation.mode is now suggest", now)
		case err != nil:
			m.withdraw(r, err.Error(), now)
		case routes+len(r.Matches) > c.MaxRules:
			m.withdraw(r, fmt.Sprintf("detect.mitigation.max_rules is now %d", c.MaxRules), now)
		default:
			routes += len(r.Matches)
		}
	}
	return m
}

func (m *Machine) add(r *mitigation.Rule) {
	if r.Current() {
		m.rules[r.ID] = r
	}
	if r.Attack != "" && r.State != mitigation.Lapsed {
		m.byAttack[r.Attack] = append(m.byAttack[r.Attack], r)
	}
}

func newID(prefix string) string { return prefix + strings.ToLower(rand.Text()[:10]) }

func (m *Machine) where(keep func(*mitigation.Rule) bool) []*mitigation.Rule {
	found := slices.DeleteFunc(slices.Collect(maps.Values(m.rules)), func(r *mitigation.Rule) bool { return !keep(r) })
	slices.SortFunc(found, func(a, b *mitigation.Rule) int { return cmp.Or(a.Changed.Compare(b.Changed), cmp.Compare(a.ID, b.ID)) })
	return found
}

// Active returns the rules in force, the oldest first. The caller must not change them.
func (m *Machine) Active() []*mitigation.Rule {
	return m.where(func(r *mitigation.Rule) bool { return r.State == mitigation.Active })
}

// Current returns the rules that are in force or proposed, the oldest first.
func (m *Machine) Current() []*mitigation.Rule {
	return m.where(func(*mitigation.Rule) bool { return true })
}

// Changes returns what has changed since the last call, for the caller to store.
func (m *Machine) Changes() (rules []*mitigation.Rule, actions []mitigation.Action) {
	rules, actions, m.actions = slices.Collect(maps.Values(m.changed)), m.actions, nil
	clear(m.changed)
	return rules, actions
}

func (m *Machine) set(r *mitigation.Rule, state mitigation.State, reason string, now time.Time) {
	if r.State == state && r.Reason == reason {
		return
	}
	r.State, r.Reason, r.Changed, r.Peers, m.changed[r.ID] = state, reason, now, nil, r
	if !r.Current() {
		delete(m.rules, r.ID)
	}
	if state == mitigation.Withdrawn {
		m.withdrawn = append(m.withdrawn, r)
	}
	if state == mitigation.Lapsed {
		m.byAttack[r.Attack] = slices.DeleteFunc(slices.Clone(m.byAttack[r.Attack]), func(other *mitigation.Rule) bool { return other == r })
	}
}

// log returns the new line, to which the caller may add.
func (m *Machine) log(by, action string, r *mitigation.Rule, reason string, now time.Time) *mitigation.Action {
	line := mitigation.Action{ID: newID(fmt.Sprintf("%x-", now.UnixMilli())), Time: now, By: by, Action: action, Reason: reason}
	if r != nil {
		line.Target, line.Rule, line.Attack, line.Text = r.Target.String(), r.ID, r.Attack, string(r.Method)+": "+r.Text
	}
	m.actions = append(m.actions, line)
	return &m.actions[len(m.actions)-1]
}

// activate puts in force a rule that admit has passed.
func (m *Machine) activate(r *mitigation.Rule, by, reason string, seconds int64, now time.Time) {
	m.set(r, mitigation.Active, reason, now)
	r.By, r.Seconds, r.Changed, m.changed[r.ID] = by, cmp.Or(seconds, int64(m.config.Duration/time.Second)), now, r
	r.Expires, r.Kept = now.Add(time.Duration(r.Seconds)*time.Second), false
}

func (m *Machine) withdraw(r *mitigation.Rule, reason string, now time.Time) {
	m.set(r, mitigation.Withdrawn, reason, now)
	m.log(mitigation.Weir, "withdraw", r, reason, now)
}

func (m *Machine) expire(r *mitigation.Rule, now time.Time) {
	reason := "its time ran out"
	if !r.Expires.Before(r.Changed.Add(m.config.MaxDuration)) {
		reason = "it reached detect.mitigation.max_duration"
	}
	m.set(r, mitigation.Expired, reason, now)
	m.log(mitigation.Weir, "expire", r, reason, now)
}

// Due reports whether an active rule has used a tenth of its duration, after which Keep extends it.
func Due(r *mitigation.Rule, now time.Time) bool {
	return r.State == mitigation.Active && r.Expires.Sub(now) < time.Duration(r.Seconds)*time.Second*9/10
}

// Keep restarts a rule's timer, within detect.mitigation.max_duration.
func (m *Machine) Keep(id, reason string, now time.Time) {
	r := m.rules[id]
	if r == nil || !Due(r, now) {
		return
	}
	until := now.Add(min(time.Duration(r.Seconds)*time.Second, r.Changed.Add(m.config.MaxDuration).Sub(now)))
	if !until.After(r.Expires) {
		return
	}
	if !r.Kept {
		m.log(mitigation.Weir, "keep", r, reason, now)
	}
	r.Expires, r.Kept, m.changed[id] = until, true, r
}

// SetNormalShare records how much of its target's normal traffic a rule hits.
func (m *Machine) SetNormalShare(id string, share float64) {
	if r := m.rules[id]; r != nil {
		r.NormalShare, m.changed[id] = &share, r
	}
}

// SetPeers records which BGP peers have a rule.
func (m *Machine) SetPeers(r *mitigation.Rule, peers []string) {
	if !slices.Equal(r.Peers, peers) {
		r.Peers, m.changed[r.ID] = peers, r
	}
}

// networksDelay is how long after a start the protected networks may still be loading.
const networksDelay = 5 * time.Second

// Tick brings the rules up to date with the time, and with the attacks that are under way.
func (m *Machine) Tick(underWay []*attack.Attack, now time.Time) {
	for _, r := range m.Active() {
		for _, a := range underWay {
			if reason := reasonToKeep(r, a, now); reason != "" {
				m.Keep(r.ID, reason, now)
			}
		}
		if !r.Expires.After(now) {
			m.expire(r, now)
		} else if now.Sub(m.started) > networksDelay && !m.protects(r.Target.Prefix) {
			m.withdraw(r, "its target is no longer protected", now)
		}
	}
	ids, earliest := map[string]bool{}, now
	for _, a := range underWay {
		ids[a.ID] = true
		if a.Detected.Before(earliest) {
			earliest = a.Detected
		}
		m.respond(a, now)
	}
	for _, r := range m.where(func(r *mitigation.Rule) bool { return r.Open() && !ids[r.Attack] }) {
		m.set(r, mitigation.Lapsed, cmp.Or(r.Reason, "the attack ended"), now)
	}
	maps.DeleteFunc(m.byAttack, func(id string, _ []*mitigation.Rule) bool { return !ids[id] })
	m.withdrawn = slices.DeleteFunc(m.withdrawn, func(r *mitigation.Rule) bool { return !ids[r.Attack] && r.Changed.Before(earliest) })
}
