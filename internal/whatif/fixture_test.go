package whatif

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/weirflow/weir/schemas"
)

const ownAS = 64496

// fixture builds a network from lines of text. Routers are the letters A to D,
// with the addresses 10.255.0.1 and on, and a link is its router and index, as in A1.
// D has an alias that gives it the routes of A. M stands for the MRT files.
//
//	link A1 [provider=P] [internal] [description=D] [past=AS] [sources=AS] [inbound=RATE]
//	route A PREFIX NEXT_HOP AS,AS [pref=N] [med=N] [origin=N] [ibgp|loc|pre|rejected] [peer=ADDR] [local=ADDR] [id=ADDR] [rd=N]
//	flow A1 NEXT_HOP AS ADDRESS RATE [core] [rd=N]
//
// A next hop is a number, for 192.0.2.N, a router, or an address.
type fixture struct {
	Traffic
	routes    Routes
	exporters map[string]*Exporter
}

func hopOf(text string) netip.Addr {
	if len(text) == 1 && text >= "A" {
		return netip.AddrFrom4([4]byte{10, 255, 0, text[0] - 'A' + 1})
	}
	if n, err := strconv.Atoi(text); err == nil {
		return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)})
	}
	addr, _ := netip.ParseAddr(text) // a dash is none
	return addr
}

func number(text string) uint32 {
	n, _ := strconv.ParseUint(text, 10, 32) // an absent one is 0
	return uint32(n)
}

func build(text string) *fixture {
	f := &fixture{exporters: map[string]*Exporter{}}
	f.routes.Matcher = f
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == ';' }) {
		words, options := strings.Fields(line), map[string]string{}
		for _, word := range words {
			name, value, _ := strings.Cut(word, "=")
			options[name] = value
		}
		has := func(name string) bool { _, found := options[name]; return found }
		switch {
		case has("link"):
			l := &f.Links[f.link(words[1])]
			l.Provider, l.Labels["out_if_provider"], l.Description = options["provider"], options["provider"], options["description"]
			l.PastNeighbours, l.MainSources, l.Inbound = []uint32{number(options["past"])}, []uint32{number(options["sources"])}, float64(number(options["inbound"]))
			if has("internal") {
				l.Boundary = "internal"
			}
		case has("route"):
			f.route(words, options, has)
		case has("flow"):
			rate := float64(number(words[5]))
			d := Destination{Addr: hopOf(words[4]), Load: Load{rate, rate}, PrefixLen: -1, AS: number(options["as"])}
			f.Ways = append(f.Ways, Way{
				Link: f.link(words[1]), NextHop: hopOf(words[2]), NeighbourAS: number(words[3]), VRF: schemas.VRF{RD: schemas.RD(number(options["rd"]))},
				FromCore: has("core"), Load: d.Load, Destinations: []Destination{d},
			})
		}
	}
	return f
}

func (f *fixture) link(name string) int {
	if i := slices.IndexFunc(f.Links, func(l Link) bool { return l.Name == name }); i >= 0 {
		return i
	}
	router := name[:1]
	if f.exporters[router] == nil {
		f.exporters[router] = &Exporter{ExporterID: schemas.ExporterID{Addr: hopOf(router)}, Name: strings.Replace(router, "D", "A", 1), Labels: Labels{"exporter": router}}
	}
	f.Links = append(f.Links, Link{
		Exporter: f.exporters[router], Index: number(name[1:]), Name: name, Labels: Labels{"out_if": name[1:], "out_if_name": name, "out_if_provider": ""},
	})
	return len(f.Links) - 1
}

func (f *fixture) route(words []string, options map[string]string, has func(string) bool) {
	speaker, known := f.Speaker(&Exporter{Name: words[1]})
	if !known {
		speaker = len(f.routes.Speakers)
		f.routes.Speakers = append(f.routes.Speakers, Speaker{
			ID: schemas.RouterID{Addr: hopOf(words[1])}, Name: words[1], AS: ownAS, Addresses: []netip.Addr{hopOf(words[1])},
		})
		if words[1] == "M" {
			f.routes.Speakers[speaker] = Speaker{Name: "M"}
		}
	}
	prefix, path := netip.MustParsePrefix(words[2]), strings.Split(words[4], ",")
	s := Source{
		Speaker: speaker, RIB: schemas.AdjInPost, Session: EBGP, Usable: !has("rejected"), IPv6: prefix.Addr().Is6(), RD: schemas.RD(number(options["rd"])),
		NextHop: hopOf(words[3]), NeighbourAS: number(path[0]), LocalAddr: hopOf(options["local"]), NoLocalPref: has("nopref"),
	}
	s.Peer = schemas.Peer{Addr: s.NextHop, AS: s.NeighbourAS, BGPID: s.NextHop}
	if has("peer") {
		s.Peer.Addr = hopOf(options["peer"])
	}
	if has("id") {
		s.Peer.BGPID = hopOf(options["id"])
	}
	switch {
	case has("ibgp"):
		s.Session = IBGP
	case has("loc"):
		s.Session, s.RIB, s.Peer = UnknownSession, schemas.LocRIB, schemas.Peer{}
	case words[1] == "M":
		s.Session, s.RIB = UnknownSession, schemas.AdjInPre
	case has("pre"):
		s.RIB = schemas.AdjInPre
	}
	if !slices.Contains(f.routes.Sources, s) {
		f.routes.Sources = append(f.routes.Sources, s)
	}
	r := Route{Source: uint32(slices.Index(f.routes.Sources, s)), LocalPref: 100, MED: number(options["med"]), Origin: uint8(number(options["origin"]))}
	if has("pref") {
		r.LocalPref = number(options["pref"])
	}
	if s.NeighbourAS != 0 {
		r.PathLength, r.OriginAS = uint16(len(path)), number(path[len(path)-1])
	}
	_ = f.routes.Add(prefix, r) // far below the limit
}

func (f *fixture) Speaker(e *Exporter) (int, bool) {
	i := slices.IndexFunc(f.routes.Speakers, func(s Speaker) bool { return s.Name == e.Name })
	return i, i >= 0
}

func (*fixture) Table(_ *Exporter, v schemas.VRF) (schemas.RD, bool) { return v.RD, true }

func (f *fixture) Imports(_ *Exporter, v schemas.VRF, source int) bool {
	return f.routes.Sources[source].RD == v.RD
}

// where is the failure of what has a column's value, written column=value.
func where(condition string) Failure {
	column, want, _ := strings.Cut(condition, "=")
	return Failure{Down: func(f Facts) bool {
		value, _ := f(column)
		return value == want
	}}
}

// loads writes what each target carries after a failure, then the uncertain traffic by cause.
func loads(n *Network, r *Result) string {
	var words []string
	byName := map[string]string{}
	for i, t := range n.Targets {
		name := string(t.Outcome)
		switch t.Outcome {
		case Forwarded:
			name = n.Links[i].Name
		case UnknownLink:
			name = fmt.Sprint(t.Exporter.Name, ">", t.NeighbourAS)
		default:
		}
		if after, known := r.After(i); !known {
			byName[name] = "?"
		} else if after.Bits > 0 {
			byName[name] = fmt.Sprint(math.Round(after.Bits*1000) / 1000)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		words = append(words, name+"="+byName[name])
	}
	for cause := Certain + 1; cause < Causes; cause++ {
		if r.Uncertain[cause] > 0 {
			words = append(words, fmt.Sprintf("(%v %.0f)", cause, r.Uncertain[cause]))
		}
	}
	return strings.Join(words, " ")
}

func wantLoads(t *testing.T, n *Network, f Failure, want string) {
	t.Helper()
	if got := loads(n, n.Fail(f, nil)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
