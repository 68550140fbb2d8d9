package mitigate

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/config"
)

const (
	// staleAfter is how old an attack's newest traffic may be, beyond its routers' delay, and
	// still justify a rule. A record stays live while no detector runs to end it.
	staleAfter = time.Minute
	// settleTime is how long a rule may work before another is proposed for its target.
	settleTime = 10 * time.Second
	// measureTime is how long a rule for a quiet prefix waits for ClickHouse, which may
	// have normal traffic that was too little for the detector's sample.
	measureTime = 30 * time.Second
	// maxRulesPerTarget bounds the rules in force for an attack that keeps changing.
	maxRulesPerTarget = 4
	// maxTargets bounds the prefixes of one customer that get rules.
	maxTargets = 16
	// stillFits is the share of an attack that a proposal must hit, or be replaced.
	stillFits = 0.5
)

// isOngoing reports whether an attack is known to go on now, from flows that came in real time.
func isOngoing(a *attack.Attack, now time.Time) bool {
	return a.Live && !a.Imported && a.State == attack.Active && now.Sub(a.Seen) <= staleAfter+a.ReportDelay
}

// severity returns the latest rate of a part of an attack's samples, as a multiple of the attack's threshold.
func severity(a *attack.Attack, part []attack.Sample) (times float64) {
	var packets, bytes, allBytes float64
	for _, s := range part {
		packets, bytes = packets+s.Share, bytes+s.Share*float64(s.Size)
	}
	for _, s := range a.Signature {
		allBytes += s.Share * float64(s.Size)
	}
	if a.ThresholdPPS > 0 {
		times = packets * a.PPS / a.ThresholdPPS
	}
	if a.ThresholdBPS > 0 && allBytes > 0 {
		times = max(times, bytes/allBytes*a.BPS/a.ThresholdBPS)
	}
	return times
}

// weigh gives samples their shares of the bytes, if an attack's bits are further above their threshold than its packets.
func weigh(a *attack.Attack, samples []attack.Sample) []attack.Sample {
	if a.ThresholdBPS == 0 || a.BPS*a.ThresholdPPS <= a.PPS*a.ThresholdBPS {
		return samples
	}
	samples = slices.Clone(samples)
	for i := range samples {
		samples[i].Share *= float64(max(samples[i].Size, 1))
	}
	return samples
}

// reasonToKeep returns why a rule should be extended for an attack, or "" if it should not.
func reasonToKeep(r *mitigation.Rule, a *attack.Attack, now time.Time) string {
	if !Due(r, now) || !isOngoing(a, now) {
		return ""
	}
	switch share, _ := mitigation.Cover(r.Matches, a.Signature); {
	case share < 0.1 || severity(a, a.Signature) < 0.5:
		return ""
	case a.DroppedPPS >= a.PPS*share/2:
		return "routers report that it drops traffic"
	case !r.Manual: // many routers report no drops, and without the rule it would be made again at once
		return "the attack goes on"
	}
	return ""
}

func targets(a *attack.Attack) []attack.Target {
	all := a.Targets()
	return all[:min(len(all), maxTargets)]
}

// draft returns a rule for all of a target's traffic. The attack may be nil.
func (m *Machine) draft(a *attack.Attack, target attack.Target, method mitigation.Method, now time.Time) *mitigation.Rule {
	r := &mitigation.Rule{ID: newID("r-"), Target: target, Method: cmp.Or(method, mitigation.Method(m.config.Method)), Created: now}
	if a != nil {
		r.Attack, r.Outbound = a.ID, a.Direction == attack.Outbound
	}
	if r.Outbound && method == "" {
		r.Method = mitigation.FlowSpec
	}
	r.SetMatches([]mitigation.Match{*r.Base()})
	return r
}

// fit narrows a FlowSpec rule to some of an attack's samples.
func (m *Machine) fit(r *mitigation.Rule, a *attack.Attack, samples []attack.Sample) {
	if r.Method != mitigation.FlowSpec || len(samples) == 0 {
		return
	}
	knownBits := m.Truncate.IPv4
	if r.Target.Addr().Is6() {
		knownBits = m.Truncate.IPv6
	}
	matches := mitigation.Choose(*r.Base(), weigh(a, samples), knownBits)
	// A second protocol may be the target's own traffic, unless it exceeds the threshold by itself.
	main := matches[0].Proto
	r.SetMatches(slices.DeleteFunc(matches, func(match mitigation.Match) bool {
		return match.Proto != main && severity(a, match.Select(samples)) < 1
	}))
}

// assess says how much of an attack, and of the normal traffic, a rule hits.
func assess(r *mitigation.Rule, a *attack.Attack) {
	share := func(samples []attack.Sample) *float64 {
		if len(samples) == 0 {
			return nil
		}
		hit, _ := mitigation.Cover(r.Matches, samples)
		return &hit
	}
	if a != nil {
		r.Covers, r.NormalShare = share(weigh(a, a.Signature)), share(r.Base().Select(a.Normal))
	}
	if r.Matches[0].Total() {
		r.NormalShare = new(1.0)
	}
}

// respond proposes the rules that an attack still needs, and takes each proposal as far as the mode allows.
func (m *Machine) respond(a *attack.Attack, now time.Time) {
	all := targets(a)
	for _, r := range m.byAttack[a.ID] {
		if r.Open() && !slices.Contains(all, r.Target) {
			m.set(r, mitigation.Lapsed, "the attack's target changed", now)
		}
	}
	for _, target := range all {
		if r := m.propose(a, target, now); r != nil {
			m.advance(r, a, now)
		}
	}
}

// propose returns the open rule for one of an attack's targets, if it should have one.
func (m *Machine) propose(a *attack.Attack, target attack.Target, now time.Time) *mitigation.Rule {
	var open *mitigation.Rule
	inForce, earlier, settling := 0, false, false
	for _, r := range m.byAttack[a.ID] {
		if r.Target != target {
			continue
		}
		earlier, settling = true, settling || now.Sub(r.Created) < settleTime
		if r.Open() {
			open = r
		} else if r.State == mitigation.Active {
			inForce++
		}
	}
	if settling || inForce >= maxRulesPerTarget || !isOngoing(a, now) {
		return open
	}
	r := m.draft(a, target, "", now)
	var stopped []mitigation.Match
	for _, other := range m.rules {
		if other.State == mitigation.Active && other.Target.Overlaps(target.Prefix) {
			stopped = append(stopped, other.Matches...)
		}
	}
	share, passing := mitigation.Cover(stopped, r.Base().Select(a.Signature))
	// What gets past a rule may be the target's own traffic. It gets another rule only if it exceeds the threshold.
	if len(passing) == 0 || (earlier || share > 0) && severity(a, passing) < 1 {
		return open
	}
	m.fit(r, a, passing)
	if open != nil {
		if fits, _ := mitigation.Cover(open.Matches, weigh(a, passing)); fits >= stillFits || open.Text == r.Text {
			return open
		}
		// The new one has a new id, so that nobody approves a rule that they have not seen.
		m.set(open, mitigation.Lapsed, "the attack changed", now)
	}
	assess(r, a)
	r.State, r.Changed, m.changed[r.ID] = mitigation.Suggested, now, r
	m.add(r)
	return r
}

// advance gives an open rule the state that the guards and the mode allow now.
func (m *Machine) advance(r *mitigation.Rule, a *attack.Attack, now time.Time) {
	wait := func(reason string) { m.set(r, mitigation.Pending, reason, now) }
	refuse := func(err error) {
		if r.State != mitigation.Refused && m.config.Mode == config.ModeAutomatic {
			m.log(mitigation.Weir, "block", r, err.Error(), now).Refused = true
		}
		m.set(r, mitigation.Refused, err.Error(), now)
	}
	switch err := m.guard(r); {
	case err != nil:
		refuse(err)
	case m.config.Mode == config.ModeSuggest:
		m.set(r, mitigation.Suggested, "", now)
	case m.config.Mode == config.ModeApprove:
		wait("")
	case m.lostARule(a):
		wait("an earlier rule for this attack was withdrawn")
	case r.Matches[0].Total() && a.Scope != attack.ScopeHost:
		wait("it would drop all traffic of a whole prefix")
	case mayBeFlashCrowd(a) && r.NormalShare != nil && *r.NormalShare >= 0.5:
		wait("the traffic looks like connections, and the rule would drop most of a prefix's normal traffic")
	case mayBeFlashCrowd(a) && r.NormalShare == nil && (!a.WatchedBefore || now.Sub(r.Created) < measureTime):
		wait("the traffic looks like connections, and the prefix's normal traffic is unknown")
	case !isOngoing(a, now):
		wait("the attack is not known to go on")
	default:
		if err := m.admit(r); err != nil {
			refuse(err)
			return
		}
		m.activate(r, mitigation.Weir, "", 0, now)
		m.log(mitigation.Weir, "block", r, "the mode is automatic", now)
	}
}

// lostARule reports whether a rule was withdrawn that was made for an attack, or covered it.
// One rule can cover several attacks, but its record names only one of them.
func (m *Machine) lostARule(a *attack.Attack) bool {
	return slices.ContainsFunc(m.withdrawn, func(r *mitigation.Rule) bool {
		covered := slices.ContainsFunc(a.Targets(), func(t attack.Target) bool { return t.Within(r.Target) })
		return r.Attack == a.ID || covered && r.Outbound == (a.Direction == attack.Outbound) && !r.Changed.Before(a.Detected)
	})
}

// mayBeFlashCrowd reports whether an attack is on a prefix, and consists only of ordinary TCP and QUIC.
func mayBeFlashCrowd(a *attack.Attack) bool {
	return a.Scope != attack.ScopeHost && len(a.Classes) > 0 && !slices.ContainsFunc(a.Classes, func(class string) bool { return class != "tcp" && class != "quic" })
}

func parseTarget(text string) (target attack.Target, ok bool) {
	err := target.UnmarshalText([]byte(text))
	return target, err == nil && target.IsValid()
}
