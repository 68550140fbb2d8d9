// Package whatif_test times what-if questions on four full tables and a million
// destinations, from the request to the answer.
package whatif_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/stages/console"
	"github.com/weirflow/weir/schemas"
)

var prefixes = flag.Int("prefixes", 1_000_000, "how many each table has, each with traffic")

func TestMain(m *testing.M) { clickhousetest.Main(m) }

const (
	upstreams = 4
	// Private peers take an eighth of the prefixes, so that there are many failures to try.
	privatePeers = 28
)

// destination names prefix N's address and length, a fifth of them IPv6, and the link of its best route.
const destination = `n %% 5 = 0 AS v6, if(v6, 48, 24) AS bits, 100 + intHash32(n) %% 70000 AS asn,
  if(v6, toIPv6(concat('2400:', lower(hex(toUInt16(intDiv(n, 65536)))), ':', lower(hex(toUInt16(n %% 65536))), '::')), toIPv6(toIPv4(toUInt32(16777216 + n * 256)))) AS base,
  1 + intHash32(n + 7) %% 4 AS first, if(n %% 8 = 0, 5 + intDiv(n, 8) %% 28, first) AS best,
  toIPv6(if(v6, concat('2001:db8::', toString(link)), concat('198.51.100.', toString(link)))) AS hop`

// Each upstream's path is one longer than that of the upstream before it, counting round from the first.
const insertRoutes = `INSERT INTO routes (time, site, router, action, peer_addr, peer_as, peer_bgp_id, rib, family, prefix, next_hop, as_path, path_length, origin_as, local_pref, kafka_offset)
WITH number AS n, %s AS link, ` + destination + `, if(link > 4, 1, 2 + (link + 4 - first) %% 4) AS length, toIPv6(concat('198.51.100.', toString(link))) AS peer
SELECT toDateTime64(%d, 6), 'ams', toIPv6('192.0.2.1'), 'announce', peer, 64500 + link, peer, 'adj-in-post', if(v6, 'ipv6-unicast', 'ipv4-unicast'),
  concat(replaceOne(toString(base), '::ffff:', ''), '/', toString(bits)), hop, arrayResize([64500 + link], length, asn), length, asn, 100, n
FROM numbers_mt(%d) WHERE link <= 4 OR %s`

const insertFlows = `INSERT INTO flows (time, site, exporter, etype, dst_addr, dst_prefix_len, dst_as, dst_peer_as, next_hop, route_source, in_if, out_if, out_if_speed, bytes, packets, sampling_rate)
WITH number AS n, best AS link, ` + destination + `
SELECT toDateTime64(%d + n %% 600, 3), 'ams', toIPv6('192.0.2.1'), if(v6, 34525, 2048), base, bits, asn, 64500 + link, hop, 'router', 99, link, 10000, 1000, 1, 1000
FROM numbers_mt(%d)`

type answer struct {
	Failures int
	Links    []struct {
		OutIf  int     `json:"out_if"`
		Before float64 `json:"before_bps"`
		After  float64 `json:"after_bps"`
	}
}

func BenchmarkWhatIf(b *testing.B) {
	env := clickhousetest.Env(b, "console.query_timeout=10m")
	store := clickhousetest.OpenEnv(b, env)
	start := time.Now().Truncate(time.Hour).Add(-2 * time.Hour)
	opened := start.Add(-time.Minute)
	alive := clickhouse.SessionEvent{
		Time: schemas.At(time.Now()), Opened: schemas.At(opened), Event: clickhouse.SessionAlive,
		Router: schemas.RouterID{Site: "ams", Addr: netip.MustParseAddr("192.0.2.1")},
	}
	if err := store.SaveSessions(b.Context(), 0, []clickhouse.SessionEvent{alive}); err != nil {
		b.Fatal(err)
	}
	clickhousetest.Query(b, store, "SYSTEM STOP MERGES") // they would compete with the timed queries
	for link := 1; link <= upstreams; link++ {
		clickhousetest.Query(b, store, fmt.Sprintf(insertRoutes, fmt.Sprint(link), opened.Unix(), *prefixes, "0"))
	}
	clickhousetest.Query(b, store, fmt.Sprintf(insertRoutes, "if(n % 8 = 0, best, 5)", opened.Unix(), *prefixes, "n % 8 = 0"))
	clickhousetest.Query(b, store, fmt.Sprintf(insertFlows, start.Unix(), *prefixes))
	b.Log("loaded in", b.Elapsed())

	handler := console.New(env, store)
	ask := func(down string) (a answer, seconds float64) {
		values := url.Values{"down": {down}, "from": {fmt.Sprint(start.Unix())}, "to": {fmt.Sprint(start.Unix() + 600)}}
		w, began, cpu := httptest.NewRecorder(), time.Now(), cpuSeconds(b, store)
		handler.ServeHTTP(w, httptest.NewRequestWithContext(b.Context(), http.MethodGet, "http://localhost/api/v1/whatif?"+values.Encode(), nil))
		seconds = time.Since(began).Seconds()
		if err := json.Unmarshal(w.Body.Bytes(), &a); err != nil || len(a.Links) < upstreams+privatePeers {
			b.Fatalf("%v: %.500s", err, w.Body)
		}
		b.Logf("%q took %.1f s, and %.1f CPU-seconds here and in ClickHouse", down, seconds, cpuSeconds(b, store)-cpu)
		return a, seconds
	}
	one, oneTime := ask("out_if = 1")
	_, peerTime := ask("dst_peer_as = 64501")
	all, allTime := ask("")

	// The second upstream is next in line for all of the first one's traffic.
	loads := func(a answer, link int) (before, after float64) {
		for _, l := range a.Links {
			if l.OutIf == link {
				before, after = l.Before, l.After
			}
		}
		return before, after
	}
	moved, _ := loads(one, 1)
	for _, a := range []answer{one, all} {
		if before, after := loads(a, 2); moved == 0 || math.Abs(after-before-moved) > 1e-6*moved {
			b.Fatalf("the second upstream goes from %v to %v, and the first had %v", before, after, moved)
		}
	}
	result.AtMost(b, "what if: seconds for one failure, against 10", max(oneTime, peerTime)/10, 1,
		"a link %.1f s, a peer %.1f s; %d tables of %d prefixes, each with traffic", oneTime, peerTime, upstreams, *prefixes)
	result.AtMost(b, "what if: all single failures, against a run for each", allTime/(oneTime*float64(all.Failures)), 0.2, "%d failures in %.1f s", all.Failures, allTime)
}

// cpuSeconds returns what this process and the engine have used.
func cpuSeconds(b *testing.B, store *clickhouse.Store) float64 {
	return (result.OwnCPU() + result.QueryCPU(b, store)).Seconds()
}
