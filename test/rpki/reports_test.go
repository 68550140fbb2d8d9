package rpki

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const classes = `enrich.exporters=[
{subnet: 127.0.0.2, name: edge1, interfaces: [
  {index: 1, boundary: external, connectivity: transit, provider: upstream},
  {index: 2, boundary: external, connectivity: customer, provider: acme},
  {index: 3, boundary: external, connectivity: customer, provider: backup},
  {index: 4, boundary: external, connectivity: customer, provider: static},
  {index: 5, boundary: external, connectivity: customer, provider: Listed},
  {index: 6, boundary: external, connectivity: customer, provider: stranger},
  {index: 7, boundary: external, connectivity: customer, provider: hidden},
  {index: 9, boundary: internal}]},
{subnet: 127.0.0.3, name: edge2, interfaces: [
  {index: 1, boundary: external, connectivity: transit, provider: upstream},
  {index: 2, boundary: external, connectivity: customer, provider: acme},
  {index: 9, boundary: internal}]}]`

const networks = `enrich.networks.prefixes=[{prefix: 45.0.0.0/24, tenant: listed, role: customer}, {prefix: 21.0.0.0/16, name: offices, role: own}]`

var signed = []string{"20.0.0.0/16 16 64496", "21.0.0.0/16 16 64496", "30.0.0.0/16 16 300", "31.0.0.0/16 24 310", "32.0.0.0/8 32 0",
	"40.0.0.0/16 16 400", "41.0.0.0/24 24 999", "2a00:30::/32 32 300"}

// network is two routers with one provider, and customers of every kind.
type network struct {
	*lab
	process                                               *weirtest.Process
	file                                                  string
	transit, acme, backup, static, listed, stranger, core port
	transit2, acme2, core2                                port
}

func newNetwork(t *testing.T) *network {
	n := &network{file: filepath.Join(t.TempDir(), "vrps.json")}
	replaceFile(t, n.file, vrpFile(signed...))
	n.lab = &lab{t: t, Site: weirtest.NewSite(t, "kafka.partitions=1", classes, networks, "enrich.rpki.files="+n.file)}
	n.process = n.Start("up")
	one, two := n.connect("edge1", "127.0.0.2"), n.connect("edge2", "127.0.0.3")
	n.transit, n.acme, n.backup, n.core = one.port(1, 100), one.port(2, 400), one.port(3, 430), one.port(9, ownAS)
	n.static, n.listed, n.stranger = one.port(4, 0), one.port(5, 0), one.port(6, 0)
	n.transit2, n.acme2, n.core2 = two.port(1, 100), two.port(2, 400), two.port(9, ownAS)
	for _, p := range []port{n.transit, n.transit2} {
		p.announce("30.0.0.0/16", 100, 300) // valid
		p.announce("30.0.1.0/24", 100, 300) // too long, and covered
		p.announce("31.0.0.0/24", 100, 666) // of another AS
		p.announce("32.0.0.0/16", 100, 320) // under AS 0
		p.announce("33.0.0.0/16", 100, 330) // not found
		p.announce("43.0.0.0/24", 100, 430) // better than the backup link's
		p.announce("21.0.5.0/24", 100, 666) // a hijack of our own
		p.announce("2a00:30:1::/48", 100, 300)
	}
	n.core.announce("20.0.0.0/16")
	n.core.announce("20.0.9.0/24")
	n.core.announce("50.0.0.0/24", 500) // of a customer whose own session is not monitored
	n.transit.announce("51.0.0.0/24", 100, 500)
	for i := range 5000 { // a cone that is longer, written out, than a statement may be by default
		n.acme.announce(fmt.Sprintf("60.%d.%d.0/24", i/100, i%100*2), 400, 600)
	}
	n.acme.announce("40.0.0.0/16", 400)
	n.acme.announce("2a00:40::/32", 400)
	n.acme.announce("41.0.0.0/24", 400, 410)
	n.acme.announce("47.0.0.0/24", 400)
	n.acme.update(schemas.Announce, schemas.AdjInPre, "40.0.7.0/24", 400) // both are rejected
	n.acme.update(schemas.Announce, schemas.AdjInPre, "48.0.0.0/24", 400)
	n.acme2.announce("42.0.0.0/24", 400)
	n.backup.announce("43.0.0.0/24", 430, 430, 430)
	for _, p := range []port{n.transit, n.acme, n.backup, n.core, n.transit2, n.acme2, n.core2} {
		p.endTable()
	}
	n.settle()
	return n
}

func TestReports(t *testing.T) {
	n := newNetwork(t)
	// In this order, since each adds flows.
	for _, step := range []func(){n.checkImpact, n.checkPrefixes, n.checkSpoofing, n.checkChangeAndReplay} {
		step()
	}
}

func (n *network) checkImpact() {
	n.acme.send(n.transit, "40.0.0.1", "30.0.0.1", 1000, 0)
	n.acme.send(n.transit, "40.0.0.1", "30.0.1.1", 2000, 0)
	n.acme.send(n.core, "40.0.0.1", "31.0.0.1", 4000, 0) // both routers see this one
	n.core2.send(n.transit2, "40.0.0.1", "31.0.0.1", 4000, 0)
	n.listed.send(n.transit, "45.0.0.1", "32.0.0.1", 8000, 0)
	n.acme.send(n.transit, "2a00:40::1", "2a00:30:1::1", 16000, 0)
	n.transit.send(n.acme, "31.0.0.1", "40.0.0.1", 32000, 0)
	n.transit.send(n.acme, "33.0.0.1", "41.0.0.1", 64000, 0)
	n.transit.send(n.static, "33.0.0.1", "20.0.9.1", 128000, 0) // our own route, which would stay
	n.settle()
	n.expect("states", n.Query("SELECT src_rpki, dst_rpki, sum(packets) FROM flows_1h GROUP BY ALL ORDER BY 3"),
		"valid\tvalid\t1000", "valid\tinvalid_covered\t2000", "\tinvalid\t8000", "valid\tinvalid\t8000",
		"invalid\tvalid\t32000", "not_found\tinvalid\t80000", "not_found\tinvalid_covered\t128000")
	n.expect("weir route", n.rows("prefix rpki vrps", "route", "30.0.1.1", "--exporter", "edge1"),
		"30.0.1.0/24|invalid_covered|[30.0.0.0/16-16 AS300]", "30.0.1.0/24|invalid_covered|[30.0.0.0/16-16 AS300]",
		"30.0.0.0/16|valid|[30.0.0.0/16-16 AS300]", "30.0.0.0/16|valid|[30.0.0.0/16-16 AS300]")

	for by, want := range map[string][]string{
		"customer,as": {"acme 410  64 0 0", "acme 666  4 0 32", "acme 300  16 2 0", "Listed 320  8 0 0"},
		"prefix":      {"  41.0.0.0/24 64 0 0", "  31.0.0.0/24 4 0 32", "  2a00:30:1::/48 16 0 0", "  32.0.0.0/16 8 0 0", "  30.0.1.0/24 0 2 0"},
	} {
		var impact query.RPKIImpact
		body, err := n.process.Get("/api/v1/rpki-impact?by=" + by)
		if err != nil || json.Unmarshal([]byte(body), &impact) != nil || impact.Total == nil {
			n.t.Fatalf("%v: %s", err, body)
		}
		var all float64
		for _, s := range impact.States {
			all += s.BPS
		}
		thousands := func(bps float64) float64 { return math.Round(255 * bps / all) } // 255,000 packets entered
		var got []string
		for _, r := range impact.Rows {
			got = append(got, fmt.Sprintf("%s %s %s %v %v %v", r.Customer, r.AS.Value, r.Prefix, thousands(r.Lost), thousands(r.Moved), thousands(r.Unanswered)))
		}
		got = append(got, fmt.Sprint(thousands(impact.Total.Lost), thousands(impact.Total.Moved), thousands(impact.Total.Unanswered)))
		n.expect("impact by "+by, strings.Join(got, "\n"), append(want, "92 2 32")...)
	}
	n.expect("weir rpki impact", n.rows("customer as", "rpki", "impact", "--by", "customer"), "acme|", "Listed|")
}

func (n *network) checkPrefixes() {
	n.acme.send(n.transit, "40.0.0.1", "21.0.5.1", 1, 0)
	n.settle()
	n.expect("invalid prefixes", n.rows("prefix origin_as owner name rpki cause routers rejected", "rpki", "prefixes"),
		"21.0.5.0/24|666|own|offices|invalid|origin|[edge1 edge2]|false",
		"41.0.0.0/24|410|customer|acme|invalid|origin|[edge1]|false",
		"20.0.9.0/24|64496|own||invalid_covered|length|[edge1]|false",
		"40.0.7.0/24|400|customer|acme|invalid_covered|length|[edge1]|true")
	if r := n.Try("rpki", "prefixes", "--at", "-2d"); r.Status != 1 || !strings.Contains(r.Stderr, "No RPKI data") {
		n.t.Errorf("before the first set: %+v", r)
	}
}

func (n *network) checkSpoofing() {
	send := func(p port, src string, packets uint64) { p.send(n.transit, src, "33.0.0.1", packets, 0) }
	for _, src := range []string{"41.0.0.1", "42.0.0.1", "47.0.0.1", n.acme.peer.Addr.String()} { // downstream, of its other link, for now, its link's
		send(n.acme, src, 100)
	}
	send(n.backup, "43.0.0.1", 100) // not the best route, and nothing ever leaves by that port
	send(n.static, "20.0.9.7", 100)
	send(n.acme, "60.49.198.1", 100)
	send(n.acme.port(7, 0), "51.0.0.1", 100)                                 // only its best routes show, and this one is not
	for _, src := range []string{"40.0.0.1", n.transit.peer.Addr.String()} { // a customer has other providers, and a link may have our address
		n.transit.send(n.acme, src, "40.0.0.2", 100, 0)
	}
	n.acme.send(n.transit, "fe80::1", "ff02::1", 100, 0)

	send(n.acme, "30.0.0.9", 20)
	send(n.acme, "43.0.0.9", 19) // another customer's
	send(n.acme, "48.0.0.9", 18) // rejected
	send(n.acme, "49.0.0.9", 17) // not yet announced
	n.acme.send(n.transit, "2a00:41::9", "2a00:30:1::1", 16, 0)
	send(n.acme, "10.0.0.9", 15)
	send(n.backup, "40.0.0.9", 14)
	send(n.static, "20.0.8.9", 13)
	send(n.listed, "45.0.1.9", 12)
	for i, src := range []string{"20.0.200.9", "21.0.0.9", "192.168.0.9"} {
		n.transit.send(n.acme, src, "40.0.0.2", uint64(11-i), 0)
	}
	n.transit.send(n.acme, "fd00::9", "2a00:40::1", 8, 0)
	send(n.acme, "60.49.197.9", 5)
	send(n.acme.port(7, 0), "30.0.0.9", 4)
	send(n.stranger, "46.0.0.9", 50)
	n.settle()
	before := time.Now()
	n.acme.update(schemas.Withdraw, schemas.AdjInPost, "47.0.0.0/24")
	n.acme.announce("49.0.0.0/24", 400)
	n.acme2.tell(&schemas.RouteUpdate{Action: schemas.PeerDown, RIB: schemas.AdjInPost})
	n.Await("SELECT count() FROM routes WHERE action = 'peer_down'", "1")
	n.acme.send(n.transit, "47.0.0.2", "33.0.0.1", 100, time.Since(before)+time.Second) // it began while its route stood
	send(n.acme, "49.0.0.1", 100)
	send(n.acme, "47.0.0.9", 7)
	send(n.acme, "42.0.0.9", 6)
	n.settle()

	n.expect("spoofed sources", n.rows("reason provider sources packets", "spoofing", "--by", "source"),
		"uncovered|acme|[30.0.0.9]|20", "uncovered|acme|[43.0.0.9]|19", "uncovered|acme|[48.0.0.9]|18", "uncovered|acme|[49.0.0.9]|17",
		"uncovered|acme|[2a00:41::9]|16", "reserved|acme|[10.0.0.9]|15", "uncovered|backup|[40.0.0.9]|14", "uncovered|static|[20.0.8.9]|13",
		"uncovered|Listed|[45.0.1.9]|12", "own|upstream|[20.0.200.9]|11", "own|upstream|[21.0.0.9]|10", "reserved|upstream|[192.168.0.9]|9",
		"reserved|upstream|[fd00::9]|8", "uncovered|acme|[47.0.0.9]|7", "uncovered|acme|[42.0.0.9]|6",
		"uncovered|acme|[60.49.197.9]|5", "uncovered|hidden|[30.0.0.9]|4", "unverified|stranger|[46.0.0.9]|50")
	n.expect("a port's", n.rows("reason exporter in_if source_count packets", "spoofing", "--filter", "in_if_provider = acme"),
		"uncovered|127.0.0.2|2|8|108", "reserved|127.0.0.2|2|1|15")
}

func (n *network) checkChangeAndReplay() {
	const states = "SELECT dst_rpki, count() FROM flows WHERE dst_addr = '::ffff:31.0.0.1' GROUP BY ALL ORDER BY ALL"
	replaceFile(n.t, n.file, vrpFile(append(signed, "31.0.0.0/24 24 666")...))
	n.awaitState("31.0.0.1", "valid")
	whole := vrpFile(signed...)
	replaceFile(n.t, n.file, whole[:len(whole)-40])
	n.awaitProblem("cut off")
	replaceFile(n.t, n.file, vrpFile())
	n.process.AwaitMetric(2, "weir_dropped_total", `reason="refused_set"`)

	n.process.Stop()
	n.process = n.Start("up") // the file is still empty, so the set comes from Kafka
	n.connect("edge1", "127.0.0.2").port(2, 0).send(n.transit, "40.0.0.1", "31.0.0.1", 1, 0)
	n.Await(states, "valid\t1\ninvalid\t2")
	weirtest.Eventually(n.t, func() error { // until the worker has acknowledged that flow
		n.Run("replay", "--from", "-2h", "--into", "again", "--set", "enrich.rpki.files=[]")
		if got := n.Query(strings.Replace(states, "flows", "again.flows", 1)); got != "valid\t1\ninvalid\t2" {
			return fmt.Errorf("the replay gives %q", got)
		}
		return nil
	})
}
