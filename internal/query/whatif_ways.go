package query

import (
	"context"
	"encoding/binary"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/whatif"
	"github.com/weirflow/weir/schemas"
)

// wayColumns are in the rollups too. Single flows add flowColumns.
var (
	wayColumns  = slices.Concat(exitColumns, []string{"dst_peer_as", "in_vrf", "out_vrf", "etype", "in_if_boundary", "dst_as"})
	flowColumns = []string{"next_hop", "in_vrf_name", "out_vrf_name", "dst_addr"}
)

// wayRows selects t's rows, each with the parts of its way, and the id that those make.
func (r *networkReader) wayRows(t Traffic) string {
	rest := "CAST(Key10 AS IPv6) AS Hop, Key11 AS InName, Key12 AS OutName, Key13 AS Address, toInt16(Key14) AS Length"
	if r.byAS {
		rest = "toIPv6('::') AS Hop, '' AS InName, '' AS OutName, Hop AS Address, toInt16(-1) AS Length"
	}
	return nested(fmt.Sprintf("SELECT *, toBool(Key7 = 34525) AS V6, toBool(Key8 = 'internal') AS FromCore, %s,\n  cityHash64(%s) AS Way\nFROM %s",
		rest, wayKeys, nested(r.source(t, 0))))
}

const wayKeys = "Key1, Key2, Key3, Key4, Key5, Key6, V6, FromCore, Hop, InName, OutName"

func (r *networkReader) readWays(ctx context.Context) (Traffic, error) {
	// The prefix's length is stored, and spelling out the prefix would cost more than all the rest.
	by := append(columns(slices.Concat(wayColumns, flowColumns)...), &schemas.Column{Name: "dst_prefix_len"})
	t := Traffic{Period: r.Period, Count: Out, By: by, Unit: Bits, also: []Unit{WireBits}}
	if oldest := r.tables(r.now).rawOnly().oldest(); t.From < oldest {
		r.byAS, t.By = true, columns(wayColumns...)
		r.note("Single flows are kept only back to %s UTC. So each AS's traffic is taken to be even over its prefixes.", unix(oldest).Format(time.DateTime))
	}
	t, err := r.prepare(ctx, t, 0)
	if err != nil {
		return t, err
	}
	var id portID
	var w whatif.Way
	var f schemas.Flow
	var hop string
	var wayID uint64
	var bytes, wire int64
	var carriers []string
	sql := fmt.Sprintf("SELECT %s, Key4, Key5, Key6, V6, FromCore, toString(Hop), toString(InName), toString(OutName), any(Way), toInt64(sum(Amount)) AS Bytes, toInt64(sum(Amount2))\n"+
		"FROM %s\nGROUP BY %s HAVING Bytes > 0 ORDER BY %[3]s", exitKeys, r.wayRows(t), wayKeys)
	err = r.run(ctx, sql, func() {
		var known bool
		if w.Link, known = r.places[id]; known { // else its first flow came just now
			w.NextHop, _ = netip.ParseAddr(address(hop))
			w.VRF, w.Load = f.DstVRF(), whatif.Load{Bits: t.rate(id, bytes), Wire: t.rate(id, wire)}
			r.Ways, r.wayIDs, carriers = append(r.Ways, w), append(r.wayIDs, wayID), listset.Add(carriers, id.exporter)
		}
	}, &id.site, &id.exporter, &id.index, &w.NeighbourAS, &f.InVRF, &f.OutVRF, &w.IPv6, &w.FromCore, &hop, &f.InVRFName, &f.OutVRFName, &wayID, &bytes, &wire)
	if err != nil {
		return t, err
	}
	perRouter := t
	perRouter.By = nil // no total is shown, which could have a packet twice
	_, err = r.inspect(ctx, perRouter, carriers, len(carriers) == 0)
	return t, err
}

// neededWays returns the places of the ways whose destinations the question needs, by their ids.
func (r *networkReader) neededWays() map[uint64]int {
	down, needed := r.Down.Holds(), map[uint64]int{}
	failing := map[int]bool{} // links
	for _, w := range r.Ways {
		if l := &r.Links[w.Link]; down(l.FactsOfPeer(w.NextHop, w.NeighbourAS)) {
			failing[w.Link] = true
		}
	}
	// Only the routes tell which links a route server is on.
	all := r.allWays || len(failing) == 0 && slices.ContainsFunc(r.Down.Columns(), describesPeer)
	var fromCore bool
	for i, w := range r.Ways {
		if all || failing[w.Link] {
			needed[r.wayIDs[i]], fromCore = i, fromCore || w.FromCore
		}
	}
	for i, w := range r.Ways {
		if fromCore && !w.FromCore && r.Links[w.Link].Boundary == "internal" {
			needed[r.wayIDs[i]] = i
		}
	}
	return needed
}

// destinationsSQL packs the destinations of a way into a few strings, since the
// driver takes longer over a million rows than ClickHouse does.
const destinationsSQL = `SELECT Way, arrayStringConcat(groupArray(concat(reinterpretAsFixedString(First),
  reinterpretAsFixedString(Bytes), reinterpretAsFixedString(Wire), reinterpretAsFixedString(ASN), reinterpretAsFixedString(Length))))
FROM (
  SELECT Way, Length, Key9 AS ASN, min(Address) AS First, toInt64(sum(Amount)) AS Bytes, toInt64(sum(Amount2)) AS Wire
  FROM %s
  WHERE Way IN %s
  GROUP BY Way, Length, ASN, IPv6CIDRToRange(Address, toUInt8(
    if(%s, 96 + greatest(Length, %d), greatest(Length, %d)))).1
  HAVING Bytes > 0 LIMIT %d
)
GROUP BY Way, cityHash64(First) %% 4`

const destinationLen = 16 + 8 + 8 + 4 + 2

// readDestinations fills in the ways' destinations, and lists them in the request.
func (r *networkReader) readDestinations(ctx context.Context, t Traffic, request *whatif.RouteRequest) error {
	needed := r.neededWays()
	if len(needed) == 0 {
		return nil
	}
	var ids []string
	for id := range needed {
		ids = append(ids, fmt.Sprint(id))
	}
	slices.Sort(ids)
	// With too many blocks, each route's prefix is one destination, unless it is very short.
	for _, lengths := range [][2]int{{whatif.BlockLen4, whatif.BlockLen6}, {16, 32}} {
		for _, i := range needed {
			r.Ways[i].Destinations, r.Ways[i].Load = nil, whatif.Load{}
		}
		var id uint64
		var packed string
		count := 0
		sql := fmt.Sprintf(destinationsSQL, indent(r.wayRows(t))[2:], r.params.List("UInt64", ids), filter.IsIPv4("Address"), lengths[0], lengths[1], maxDestinations+1)
		err := r.run(ctx, sql, func() {
			w := &r.Ways[needed[id]]
			count += len(packed) / destinationLen
			unpackDestinations(w, []byte(packed), t.rate(r.ids[w.Link], 1))
		}, &id, &packed)
		if err != nil {
			return err
		}
		if count <= maxDestinations {
			listDestinations(r.Ways, request)
			return nil
		}
	}
	return Invalid("from", "the range has more than %d destinations; choose a shorter one, or its peak", maxDestinations)
}

func unpackDestinations(w *whatif.Way, packed []byte, perByte float64) {
	w.Destinations = slices.Grow(w.Destinations, len(packed)/destinationLen)
	for b := range slices.Chunk(packed, destinationLen) {
		d := whatif.Destination{
			Load: whatif.Load{Bits: float64(binary.LittleEndian.Uint64(b[16:])), Wire: float64(binary.LittleEndian.Uint64(b[24:]))}.Times(perByte),
			AS:   binary.LittleEndian.Uint32(b[32:]), PrefixLen: int16(binary.LittleEndian.Uint16(b[36:])),
		}
		if addr := netip.AddrFrom16([16]byte(b)); !addr.IsUnspecified() {
			d.Addr = addr.Unmap()
		}
		w.Destinations, w.Load = append(w.Destinations, d), w.Load.Plus(d.Load)
	}
}

func listDestinations(ways []whatif.Way, request *whatif.RouteRequest) {
	for _, w := range ways {
		for _, d := range w.Destinations {
			if request.All = request.All || !d.Addr.IsValid(); request.All {
				request.Destinations = nil
				return
			}
			request.Destinations = append(request.Destinations, d.Addr)
		}
	}
}
