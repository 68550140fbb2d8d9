package replay_test

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// router speaks BMP and IPFIX. It sends its template only once.
type router struct {
	t          *testing.T
	site       *weirtest.Site
	bmp, flows net.Conn
	encoder    *flowgen.Encoder
	sent       int
}

func connect(t *testing.T, site *weirtest.Site) *router {
	const from = "127.0.0.1"
	return &router{
		t: t, site: site, encoder: flowgen.NewEncoder(schemas.IPFIX),
		bmp: weirtest.OpenBMP(t, from, site.BMP), flows: weirtest.Dial(t, "udp", from, site.Flows),
	}
}

// send gives the prefix an origin, then sends n flows to it, and waits until they are stored.
func (r *router) send(origin uint32, n int) {
	weirtest.Send(r.t, r.bmp, weirtest.Announcement(origin))
	r.site.Await(fmt.Sprintf("SELECT count() FROM routes WHERE has(as_path, %d)", origin), "1")
	flows := make([]schemas.Flow, n)
	for i := range flows {
		r.sent++
		flows[i] = schemas.Flow{SrcAddr: netip.MustParseAddr("192.0.2.2"), DstAddr: weirtest.Prefix.Addr().Next(), Proto: 6, Bytes: uint64(r.sent), Packets: 1}
	}
	weirtest.Send(r.t, r.flows, r.encoder.Encode(time.Now(), flows)...)
	r.site.Await("SELECT sum(flows) FROM flows_1h", fmt.Sprint(r.sent))
}

func expectEverywhere(t *testing.T, site *weirtest.Site, database, want string) {
	t.Helper()
	for table, count := range map[string]string{"flows": "count()", "flows_1m": "sum(flows)", "flows_5m": "sum(flows)", "flows_1h": "sum(flows)"} {
		got := site.Query(fmt.Sprintf("SELECT dst_as, dst_net_name, %s, sum(bytes) FROM %s.%s GROUP BY ALL ORDER BY ALL", count, database, table))
		if got != want {
			t.Errorf("%s.%s holds\n%s\nwant\n%s", database, table, got, want)
		}
	}
}

func TestReplayAppliesAChangedOriginAndIsRepeatable(t *testing.T) {
	site := weirtest.NewSite(t, "kafka.partitions=1")
	site.Start("up")
	r := connect(t, site)
	r.send(65001, 100)
	r.send(65002, 50)
	kafka, err := site.KafkaClient()
	if err != nil {
		t.Fatal(err)
	}
	defer kafka.Close()
	admin := kadm.NewClient(kafka)
	weirtest.Eventually(t, func() error {
		lags, err := admin.Lag(t.Context(), "weir.enrich")
		if lag := lags["weir.enrich"].Lag.Total(); err == nil && lag > 0 {
			err = fmt.Errorf("%d datagrams are not acknowledged", lag)
		}
		return err
	})
	const before, after = "65001\t\t100\t5050\n65002\t\t50\t6275", "65001\tshop\t100\t5050\n65002\tshop\t50\t6275"
	replay := []string{"replay", "--from", "-2h", "--set", `enrich.networks.prefixes=[{prefix: "203.0.113.0/24", name: shop}]`}

	if out := site.Run(append(replay, "--dry-run")...); !strings.Contains(out, "stored_flows") {
		t.Errorf("the dry run printed %q", out)
	}
	site.Run(append(replay, "--into", "trial")...)
	expectEverywhere(t, site, "trial", after)
	expectEverywhere(t, site, "weir", before)
	for range 2 {
		site.Run(replay...)
		expectEverywhere(t, site, "weir", after)
	}
	if top := site.Run("top", "DST_AS", "--filter", "dst_net_name = shop", "--format", "csv", "--limit", "1"); !strings.Contains(top, "\n65002,6275,50,50,") {
		t.Errorf("top printed %q", top)
	}

	var trim kadm.Offsets
	trim.AddOffset(schemas.TopicFlows, 0, 2, -1)
	if _, err := admin.DeleteRecords(t.Context(), trim); err != nil {
		t.Fatal(err)
	}
	if got := site.Try("replay", "--from", "-2h"); got.Status != 1 || !strings.Contains(got.Stderr, "no longer holds the whole hour") {
		t.Errorf("a replay of a trimmed hour gives %+v", got)
	}
	expectEverywhere(t, site, "weir", after)
}

func TestReplayRefusesWrongUse(t *testing.T) {
	site := weirtest.NewSite(t)
	for want, args := range map[string][]string{
		"year first":       {"replay", "--from", "03/04/2026"},
		"must be before":   {"replay", "--from", "-1h", "--to", "-2h"},
		"--into":           {"replay", "--from", "-1h", "--into", "a`b"},
		"own database":     {"replay", "--from", "-1h", "--into", "system"},
		"dst_as":           {"top", "dst_ass"},
		"bytes is a":       {"top", "bytes"},
		"give SQL":         {"query"},
		"not table, json,": {"query", "--format", "xml", "SELECT 1"},
	} {
		if got := site.Try(args...); got.Status != 2 || !strings.Contains(got.Stderr, want) {
			t.Errorf("weir %v gives %+v, want status 2 and %q", args, got, want)
		}
	}
}
