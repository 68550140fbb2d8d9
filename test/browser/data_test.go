//go:build suite

package browser

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/weirflow/weir/schemas"
)

// hostile is the description of a live interface.
const hostile = `=cmd() <img src=x onerror="errors.push(1)"> {b}`

var settings = []string{
	fmt.Sprintf(`enrich.exporters=[{subnet: 127.0.0.1, name: live, interfaces: [{index: 1, description: '%s', boundary: external}]}]`, hostile),
}

// The known past is six hours from start. At moveAt, AS64501 withdraws
// 10.1.0.0/16, whose traffic then leaves over transit.
var (
	start  = time.Now().Truncate(time.Hour).Add(-7 * time.Hour).Unix()
	moveAt = start + 4*3600 + 600
)

// The range that pages are asked for cuts buckets of every size at both ends.
var (
	from, to = start + 2*3600 + 47*60 + 13, start + 5*3600 + 21*60 + 41
	ragged   = fmt.Sprintf("from=%d&to=%d", from, to)
)

// addPast stores flows with SQL, since a collector stamps them with the present.
// Each crosses edge1 and then edge2, which both see it.
func (t tab) addPast() {
	t.site.Run("query", fmt.Sprintf(`INSERT INTO flows (time, flow_start, flow_end, exporter, exporter_name, bytes, packets, sampling_rate, proto,
	  src_addr, dst_addr, dst_prefix_len, src_port, dst_port, src_as, dst_as, dst_as_path, src_country, dst_country,
	  in_if, in_if_name, in_if_speed, in_if_boundary, in_if_connectivity, out_if, out_if_name, out_if_boundary, out_if_connectivity)
	WITH intDiv(number, 2) AS n, number %% 2 AS second, intHash64(n) AS h, toUInt32(1 + intDiv(h, 7) %% 7) AS k,
	  fromUnixTimestamp64Milli(toInt64(%d * 1000 + h %% 21600000)) AS at, k = 1 AND at < %d AS peered
	SELECT at, at, at, if(second, '::ffff:192.0.2.2', '::ffff:192.0.2.1'), if(second, 'edge2', 'edge1'),
	  (8 - k) * (8 - k) * (100 + intDiv(h, 49) %% 1400), 1 + h %% 9, 1000 * (1 + h %% 3), if(h %% 5 = 0, 17, 6),
	  '::ffff:198.51.100.7', concat('::ffff:10.', toString(k), '.0.', toString(h %% 251)), 16, 1000 + h %% 3, [443, 80, 53][1 + intDiv(h, 3) %% 3],
	  64510 + h %% 2, 64500 + k, multiIf(peered, [64501], k < 4, [174, 174, 1299, 64500 + k], [174, 64500 + k]), 'NL', ['US', 'DE', 'FR'][1 + k %% 3],
	  1, 'et-1', 100, if(second, 'internal', 'external'), if(second, 'core', 'customer'),
	  if(second AND peered, 3, 2), if(second AND peered, 'et-3', 'et-2'), if(second, 'external', 'internal'), multiIf(NOT second, 'core', peered, 'pni', 'transit')
	FROM numbers(20000)`, start, moveAt))
	t.site.Run("query", fmt.Sprintf(`INSERT INTO routes (time, site, router, action, peer_addr, peer_as, rib, family, prefix, next_hop, as_path)
	SELECT toDateTime(c1), 'default', '::ffff:192.0.2.2', c2, c3, c4, 'adj-in-post', 'ipv4-unicast', '10.1.0.0/16', c3, c5 FROM values(
	  (%[1]d, 'announce', '::ffff:203.0.113.1', 64501, [64501]),
	  (%[1]d, 'announce', '::ffff:203.0.113.2', 174, [174, 174, 1299, 64501]),
	  (%[2]d, 'withdraw', '::ffff:203.0.113.1', 64501, []))`, start, moveAt))
	t.site.Run("query", fmt.Sprintf(`INSERT INTO bmp_sessions (time, opened, site, router, name, event)
	SELECT now(), toDateTime(%d), 'default', '::ffff:192.0.2.2', 'edge2', 'alive'`, start))
}

const liveFlows = 25

// sendLive sends IPFIX through the whole pipeline.
func (t tab) sendLive() {
	flows := make([]schemas.Flow, liveFlows)
	for i := range flows {
		flows[i] = schemas.Flow{
			SrcAddr: netip.MustParseAddr("198.51.100.7"), DstAddr: netip.MustParseAddr("10.9.0.1"), EType: 0x800, Proto: 6,
			Bytes: uint64(1000 + i), Packets: 1, SamplingRate: 100, InIf: 1, OutIf: 2,
		}
	}
	t.sendFrom("127.0.0.1", t.site.Flows, flows...)
	t.site.Await("SELECT count() FROM flows WHERE exporter_name = 'live' AND time < now() - 1", fmt.Sprint(liveFlows))
}
