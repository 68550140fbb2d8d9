package mitigate

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// world is a machine, its attacks, its clock and what it has stored.
type world struct {
	*testing.T
	*Machine
	config  config.Mitigation
	attacks []*attack.Attack
	now     time.Time
	stored  map[string]mitigation.Rule
	lines   []mitigation.Action
}

func newWorld(t *testing.T, mode string) *world {
	w := &world{T: t, config: config.Default().Detect.Mitigation, now: time.Unix(1e9, 0), stored: map[string]mitigation.Rule{}}
	w.config.Mode, w.config.NeverBlock = mode, []config.Subnet{{Prefix: netip.MustParsePrefix("10.0.9.53/32")}}
	w.restart()
	return w
}

func (w *world) restart() {
	var stored []mitigation.Rule
	for _, r := range w.stored {
		stored = append(stored, r)
	}
	w.Machine = New(&w.config, func(p netip.Prefix) bool { return p.Bits() >= 8 && p.Addr().As16()[12] == 10 }, stored, w.now)
}

func (w *world) List() []*attack.Attack { return w.attacks }

func (w *world) Get(id string) *attack.Attack {
	if i := slices.IndexFunc(w.attacks, func(a *attack.Attack) bool { return a.ID == id }); i >= 0 {
		return w.attacks[i]
	}
	return nil
}

func reflected(to attack.Target, port uint16, share float64) attack.Sample {
	return attack.Sample{Dst: to.Addr(), Proto: mitigation.UDP, SrcPort: port, DstPort: 80, Size: 100, Share: share}
}

func (w *world) attack(id, text string) *attack.Attack {
	target, _ := parseTarget(text)
	a := &attack.Attack{
		ID: id, Target: target, Scope: map[bool]attack.Scope{true: attack.ScopeHost, false: attack.ScopePrefix}[target.IsSingleIP()],
		State: attack.Active, Detected: w.now, Live: true, PPS: 1e6, ThresholdPPS: 1e5, Signature: []attack.Sample{reflected(target, 123, 1)},
		Normal: []attack.Sample{reflected(target, 123, 0.25), reflected(target, 53, 0.75)},
	}
	w.attacks = append(w.attacks, a)
	return a
}

func (w *world) save() {
	rules, lines := w.Changes()
	for _, r := range rules {
		w.stored[r.ID] = *r
	}
	w.lines = append(w.lines, lines...)
}

// pass lets time go by, while routers keep reporting the attacks.
func (w *world) pass(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(time.Second) {
		for _, a := range w.attacks {
			a.Seen = w.now
		}
		w.Tick(w.attacks, w.now)
		w.save()
	}
}

func (w *world) ask(q mitigation.Request) mitigation.Action {
	q.ID, q.By = "q", "ada"
	if q.Time.IsZero() {
		q.Time = w.now
	}
	w.Handle(&q, w, w.now)
	w.save()
	return w.lines[len(w.lines)-1]
}

func (w *world) want(rules ...string) {
	w.Helper()
	var got []string
	for _, r := range w.stored {
		got = append(got, string(r.State)+" "+r.Text)
	}
	if slices.Sort(got); !slices.Equal(got, rules) {
		w.Fatalf("the rules are %q, want %q", got, rules)
	}
}

const ntp = " udp from port 123 to 10.0.0.1 port 80"

func TestModesDecideHowFarARuleGoes(t *testing.T) {
	for mode, want := range map[string][2]string{"suggest": {"suggested", "suggested"}, "approve": {"pending", "active"}, "automatic": {"active", "active"}} {
		w := newWorld(t, mode)
		w.attack("a", "10.0.0.1")
		w.pass(time.Minute)
		w.want(want[0] + ntp)
		if r := w.Current()[0]; *r.Covers != 1 || *r.NormalShare != 0.25 {
			t.Errorf("%s: it covers %v, and %v of normal traffic", mode, *r.Covers, *r.NormalShare)
		}
		if line := w.ask(mitigation.Request{Verb: mitigation.Approve, Subject: "a"}); line.Refused != (mode != "approve") || line.By != "ada" {
			t.Errorf("%s: the log has %+v", mode, line)
		}
		w.want(want[1] + ntp)
	}
}

func TestOnlyAnAttackThatGoesOnNowIsMitigated(t *testing.T) {
	w := newWorld(t, "automatic")
	w.attack("backlog", "10.0.0.1").Live = false
	w.attack("import", "10.0.0.2").Imported = true
	w.pass(time.Minute)
	stale := w.attack("stored before an outage", "10.0.0.3")
	stale.Seen = w.now.Add(-time.Hour)
	w.Tick([]*attack.Attack{stale}, w.now)
	w.save()
	w.want()
}

func TestGuardsRefuseBothWeirAndPeople(t *testing.T) {
	for target, why := range map[string]string{
		"11.0.0.1": "not within the protected", "10.0.9.53": "never_block", "10.0.9.0/24": "never_block",
		"10.1.0.0/23": "shortest_ipv4", "10.0.0.179": "peers", "10.0.0.3": "max_rules",
	} {
		w := newWorld(t, "automatic")
		w.config.MaxRules, w.config.Peers = 1, []config.MitigationPeer{{Address: config.BGPAddress{AddrPort: netip.MustParseAddrPort("10.0.0.179:179")}}}
		w.ask(mitigation.Request{Verb: mitigation.Block, Subject: "10.0.0.2"})
		w.attack("a", target)
		w.pass(time.Minute)
		w.ask(mitigation.Request{Verb: mitigation.Block, Subject: target})
		if len(w.Active()) != 1 || len(w.lines) != 3 {
			t.Fatalf("%s: %d rules are in force, and the log is %+v", target, len(w.Active()), w.lines)
		}
		for _, line := range w.lines[1:] {
			if !line.Refused || !strings.Contains(line.Reason, why) {
				t.Errorf("%s: the log has %+v, want a refusal about %s", target, line, why)
			}
		}
	}
}

func TestRuleIsKeptWhileItDropsTrafficAndNoLonger(t *testing.T) {
	w := newWorld(t, "approve")
	w.config.MaxDuration = time.Hour
	a := w.attack("a", "10.0.0.1")
	block := func() {
		clear(w.stored)
		w.ask(mitigation.Request{Verb: mitigation.Block, Subject: "a", Seconds: 60})
	}
	inForce := func(want int) {
		if t.Helper(); len(w.Active()) != want {
			t.Fatalf("%d rules are in force; the log is %+v", len(w.Active()), w.lines)
		}
	}
	block()
	w.pass(61 * time.Second)
	inForce(0)
	block()
	a.DroppedPPS = a.PPS
	w.pass(59 * time.Minute)
	inForce(1)
	w.pass(61 * time.Second)
	inForce(0)
	block()
	w.pass(5 * time.Minute)
	w.attacks = nil
	w.pass(50 * time.Second)
	inForce(1)
	w.pass(11 * time.Second)
	inForce(0)
}

func TestUnblockHoldsAgainstTheAutomaticModeAndARestart(t *testing.T) {
	w := newWorld(t, "automatic")
	w.attack("a", "10.0.0.1")
	w.pass(time.Second)
	w.attacks = nil
	w.pass(time.Minute)
	w.attack("its return", "10.0.0.1")
	w.pass(time.Minute)
	w.want("active" + ntp)
	w.ask(mitigation.Request{Verb: mitigation.Unblock, Subject: "its return"})
	w.restart()
	w.pass(time.Minute)
	w.want("pending"+ntp, "withdrawn"+ntp)
}

func TestUnblockHoldsAfterARestartForEveryAttackThatTheRuleCovered(t *testing.T) {
	const other, later = " udp from port 123 to 10.0.0.2 port 80", " udp from port 123 to 10.0.0.3 port 80"
	w := newWorld(t, "automatic")
	w.ask(mitigation.Request{Verb: mitigation.Block, Subject: "10.0.0.0/24"})
	wide := "withdrawn " + w.Active()[0].Text
	w.attack("a", "10.0.0.1")
	w.attack("b", "10.0.0.2")
	w.pass(time.Minute)
	w.ask(mitigation.Request{Verb: mitigation.Unblock, Subject: "10.0.0.0/24"})
	w.restart()
	w.pass(time.Minute)
	w.want("pending"+ntp, "pending"+other, wide)

	w.attack("after the unblock", "10.0.0.3")
	w.pass(time.Minute)
	w.want("active"+later, "pending"+ntp, "pending"+other, wide)
}

func TestOnlyAFloodInItselfEarnsASecondRule(t *testing.T) {
	w := newWorld(t, "automatic")
	a := w.attack("a", "10.0.0.1")
	w.pass(time.Second)
	a.Signature, a.PPS = []attack.Sample{reflected(a.Target, 53, 1)}, 5e4 // all that is left is the host's own
	w.pass(time.Minute)
	w.want("active" + ntp)
	a.PPS = 1e6
	w.pass(time.Second)
	w.want("active"+ntp, "active udp from port 53 to 10.0.0.1 port 80")
}

func TestRuleSparesTheTargetsOwnTraffic(t *testing.T) {
	w := newWorld(t, "suggest")
	a := w.attack("a", "10.0.0.1")
	a.PPS, a.BPS, a.ThresholdBPS = 9e4, 5e8, 3e8
	own, large := attack.Sample{Dst: a.Target.Addr(), Proto: mitigation.TCP, DstPort: 443, Size: 200, Share: 0.6}, reflected(a.Target, 123, 0.4)
	large.Size = 1400
	a.Signature = []attack.Sample{own, large}
	w.pass(time.Minute)
	w.want("suggested" + ntp + ", 700 bytes or more")
}

func TestBlackholeOfAPrefixWaitsForApproval(t *testing.T) {
	w := newWorld(t, "automatic")
	w.config.Method = "blackhole"
	w.attack("a", "10.0.1.0/24")
	w.attack("b", "10.0.0.1")
	w.attack("c", "10.0.0.2").Direction = attack.Outbound
	w.attacks[2].Signature[0].Src, w.attacks[2].Signature[0].Dst = w.attacks[2].Target.Addr(), netip.MustParseAddr("192.0.2.1")
	w.pass(time.Second)
	w.want("active all to 10.0.0.1", "active udp from 10.0.0.2 port 123 to 192.0.2.1 port 80", "pending all to 10.0.1.0/24")
}

func TestRestartAppliesTheTimeAndTheNewConfig(t *testing.T) {
	w := newWorld(t, "approve")
	for target, seconds := range map[string]int64{"10.0.0.1": 10, "10.0.0.2": 600, "10.0.0.3": 600} {
		w.ask(mitigation.Request{Verb: mitigation.Block, Subject: target, Seconds: seconds})
	}
	if line := w.ask(mitigation.Request{Verb: mitigation.Block, Subject: "10.0.0.4", Time: w.now.Add(-time.Minute)}); !line.Refused {
		t.Errorf("a request that its sender has given up on was carried out: %+v", line)
	}
	w.now, w.config.NeverBlock = w.now.Add(time.Minute), []config.Subnet{{Prefix: netip.MustParsePrefix("10.0.0.3/32")}}
	w.restart()
	w.save()
	w.want("active all to 10.0.0.2", "expired all to 10.0.0.1", "withdrawn all to 10.0.0.3")
	w.config.Mode = "suggest"
	w.restart()
	w.save()
	w.want("expired all to 10.0.0.1", "withdrawn all to 10.0.0.2", "withdrawn all to 10.0.0.3")
}

func TestAutomaticModeLeavesACrowdOnAPrefixForApproval(t *testing.T) {
	for class, want := range map[string]string{"quic": "pending", "udp": "active"} {
		w := newWorld(t, "automatic")
		a := w.attack("a", "10.0.0.0/24")
		a.Classes, a.Signature = []string{class}, []attack.Sample{reflected(a.Target, 443, 1)}
		a.Normal = a.Signature
		w.pass(time.Minute)
		w.want(want + " udp from port 443 to 10.0.0.0/24 port 80")
	}
}

func TestAutomaticModeWaitsWhileAPrefixsNormalTrafficIsUnknown(t *testing.T) {
	const rule = " udp from port 443 to 10.0.0.0/24 port 80"
	w := newWorld(t, "automatic")
	a := w.attack("a", "10.0.0.0/24")
	a.Classes, a.Signature, a.Normal = []string{"quic"}, []attack.Sample{reflected(a.Target, 443, 1)}, nil
	w.pass(time.Minute)
	w.want("pending" + rule)
	w.SetNormalShare(w.Current()[0].ID, 0.1)
	w.pass(time.Second)
	w.want("active" + rule)
}

func TestAutomaticModeBlocksAFloodOnAQuietPrefixWithoutClickHouse(t *testing.T) {
	const rule = " udp from port 443 to 10.0.0.0/24 port 80"
	w := newWorld(t, "automatic")
	a := w.attack("a", "10.0.0.0/24")
	a.Classes, a.Signature, a.Normal, a.WatchedBefore = []string{"quic"}, []attack.Sample{reflected(a.Target, 443, 1)}, nil, true
	w.pass(measureTime)
	w.want("pending" + rule)
	w.pass(time.Second)
	w.want("active" + rule)
}
