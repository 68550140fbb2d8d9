package nat_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/nat"
	"github.com/weirflow/weir/internal/sim/natgen"
	"github.com/weirflow/weir/schemas"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func second(n int) schemas.Timestamp { return schemas.At(start.Add(time.Duration(n) * time.Second)) }

func TestResolveMatchesModel(t *testing.T) {
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 0))
		history := natgen.New(rng, start, time.Second, 10)
		sent := history.Events(rng)
		for i := range sent {
			if e := &sent[i]; seed%2 == 1 && e.Action == schemas.NATRelease && e.Kind == schemas.NATPortBlock {
				e.OutsideAddr, e.PortEnd = netip.Addr{}, 0 // as IOS XR releases
			}
		}
		events := nat.Append(nil, sent...)
		events = append(events, events[:len(events)/3]...) // stored twice
		for range 60 {
			port := []uint16{1023, 1024, 1535, 1536, 2047, 2048, 2049, 2559, 2560, 40000, 40001}[rng.IntN(11)]
			proto, at := []uint8{6, 17}[rng.IntN(2)], second(rng.IntN(35)-1)
			want, got := history.Holder(port, proto, at), nat.Resolve(slices.Clone(events), port, proto, at).Holders
			if want == nil && len(got) == 0 {
				continue
			}
			if want == nil || len(got) != 1 || got[0].InsideAddr != want.InsideAddr || got[0].VRF != want.VRF || got[0].From != want.EventTime ||
				got[0].Certain() == want.LostRelease || !want.LostRelease && got[0].To != want.End {
				t.Fatalf("seed %d, port %d/%d at %v: got %s, want %+v", seed, port, proto, at.Time(), describe(got), want)
			}
		}
	}
}

// describe writes leases as "subscriber from-to", with ? after a time that is only a bound.
func describe(leases []*nat.Lease) string {
	bound := func(t schemas.Timestamp, doubt bool) string {
		text := ""
		if t != 0 && t != nat.Never {
			text = fmt.Sprint(t.Sub(second(0)).Seconds())
		}
		return text + map[bool]string{true: "?"}[doubt]
	}
	var texts []string
	for _, l := range leases {
		texts = append(texts, fmt.Sprintf("%c %s-%s", l.InsideAddr.As16()[15], bound(l.From, l.NoStart), bound(l.To, l.NoEnd)))
	}
	return strings.Join(texts, ", ")
}

// parse reads events such as "+A@10" and "-A@20:tcp", which are of the block 1000-1999 unless an option says otherwise.
func parse(t *testing.T, script string) (events []nat.Event) {
	for word := range strings.FieldsSeq(script) {
		options := strings.Split(word, ":")
		var sign, who rune
		var at int
		if _, err := fmt.Sscanf(options[0], "%c%c@%d", &sign, &who, &at); err != nil {
			t.Fatal(word, err)
		}
		e := schemas.NATEvent{
			EventTime: second(at), Action: map[rune]schemas.NATAction{'+': schemas.NATAllocate, '-': schemas.NATRelease}[sign], Kind: schemas.NATPortBlock,
			InsideAddr: netip.AddrFrom4([4]byte{10, 0, 0, byte(who)}), OutsideAddr: natgen.Outside, PortStart: 1000, PortEnd: 1999, PortStep: 1,
		}
		for _, option := range options[1:] {
			switch option {
			case "tcp", "udp":
				e.Kind, e.PortStart, e.PortEnd, e.Proto = schemas.NATSession, 1500, 1500, map[string]uint8{"tcp": 6, "udp": 17}[option]
				e.RemotePort = uint16(who)
			case "address":
				e.Kind, e.PortStart, e.PortEnd = schemas.NATAddress, 0, 65535
			case "shifted":
				e.PortStart, e.PortEnd = 1800, 2799
			case "standby":
				e.Exporter = netip.MustParseAddr("192.0.2.2")
			case "private":
				e.OutsideAddr = netip.MustParseAddr("10.9.9.9")
			case "since5":
				e.Since = second(5)
			}
		}
		events = nat.Append(events, e)
	}
	return events
}

func TestResolveWithMissingOrOverlappingEvents(t *testing.T) {
	for _, tc := range []struct {
		name, events string
		at           int
		want         string
	}{
		{"still open", "+A@10", 500, "A 10-"},
		{"announced again", "+A@10 +A@20 -A@30", 25, "A 10-30"},
		{"release repeated", "+A@10 -A@20 -A@20", 5, ""},
		{"release dated after the next allocation", "+A@10 +B@20 -A@21", 15, "A 10-20"},
		{"and it does not end the next", "+A@10 +B@20 -A@21", 25, "B 20-"},
		{"allocation missing", "+A@10 -A@20 -B@900", 30, "B 20?-900"},
		{"allocation missing, but the release dates it", "-B@900:since5", 30, "B 5-900"},
		{"and before that date", "-B@900:since5", 4, ""},
		{"release and next allocation missing", "+A@10 -B@900", 30, "A 10-900?, B 10?-900"},
		{"and afterwards", "+A@10 -B@900", 901, ""},
		{"lone release of a session, much later", "-B@9000:tcp", 30, ""},
		{"blocks resized, release missing", "+A@10 +B@20:shifted", 25, ""},
		{"TCP and UDP", "+A@10:tcp +B@11:udp", 15, "A 10-, B 11-"},
		{"overloaded port", "+A@10:tcp +B@11:tcp -A@300:tcp -B@301:tcp", 15, "A 10-300, B 11-301"},
		{"session within its block", "+A@10 +A@11:tcp -A@12:tcp", 11, "A 10-"},
		{"block takes its sessions along", "+A@10 +A@11:tcp -A@20", 25, ""},
		{"whole address", "+A@10:address", 15, "A 10-"},
		{"shared address", "+A@10:address +B@10:address +B@11:tcp", 15, "B 11-"},
		{"failover", "+A@10 +A@10:standby -A@20:standby +B@30:standby", 35, "B 30-"},
		{"one private pool on two translators", "+A@10:private +B@20:private:standby", 25, "A 10-, B 20-"},
	} {
		if got := describe(nat.Resolve(parse(t, tc.events), 1500, 0, second(tc.at)).Holders); got != tc.want {
			t.Errorf("%s: at %d of %q, got %q, want %q", tc.name, tc.at, tc.events, got, tc.want)
		}
	}
}

func TestResolveFlagsHandoverAndBlocksOfUnknownSize(t *testing.T) {
	for at, want := range map[int]bool{15: false, 20: true, 21: false} {
		if got := nat.Resolve(parse(t, "+A@10 -A@20 +B@20"), 1500, 0, second(at)).Handover; got != want {
			t.Errorf("Handover at %d = %v", at, got)
		}
	}
	events := parse(t, "+A@10")
	events[0].PortEnd = 0
	if r := nat.Resolve(events, 1500, 0, second(15)); !r.Unsized || len(r.Holders) > 0 {
		t.Errorf("a block without an end gives %+v", r)
	}
}
