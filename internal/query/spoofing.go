package query

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

// SpoofingQuestion asks what entered with a source that does not belong on its port.
type SpoofingQuestion struct {
	Period
	Filter   filter.Filter
	BySource bool
	Limit    int64
}

// Spoofed is one port's traffic of one kind.
type Spoofed struct {
	Reason       string    `json:"reason" enum:"uncovered,own,reserved,unverified" doc:"uncovered: not within the customer's routes or networks. own: ours, from outside. reserved: not for use on the Internet. unverified: from a customer of whom no route or network is known."`
	Site         string    `json:"site"`
	Exporter     string    `json:"exporter"`
	ExporterName string    `json:"exporter_name"`
	InIf         uint32    `json:"in_if"`
	InIfName     string    `json:"in_if_name"`
	Connectivity string    `json:"connectivity"`
	Provider     string    `json:"provider"`
	BPS          float64   `json:"bps" doc:"On average over the range."`
	PPS          float64   `json:"pps"`
	Bytes        uint64    `json:"bytes"`
	Packets      uint64    `json:"packets"`
	Dropped      uint64    `json:"dropped_packets" doc:"Those of them that the router says it dropped."`
	SourceCount  uint64    `json:"source_count" doc:"How many sources were sampled. Large counts are estimates."`
	Sources      []string  `json:"sources" doc:"The ten with the most packets."`
	First        time.Time `json:"first"`
	Last         time.Time `json:"last"`
	Filter       string    `json:"filter" doc:"A filter that selects the port."`
}

// Spoofing is the spoofed traffic, by its packets.
type Spoofing struct {
	Answer
	Rows    []Spoofed `json:"rows"`
	Unknown string    `json:"unknown,omitempty" doc:"Why nothing could be checked, if nothing could."`
}

// spoofingSQL gives each flow the range of its customer's that holds its source.
// A flow counts as covered if a route held at any time from its start to its receipt.
const spoofingSQL = `SELECT Reason, CAST({site} AS String), CAST({exporter} AS String), {in_if},
  [CAST(max({exporter_name}) AS String), CAST(max({in_if_name}) AS String), CAST(max({in_if_connectivity}) AS String), CAST(max({in_if_provider}) AS String)],
  toUInt64(sum(Amount)) AS Packets, toUInt64(sum(Amount2)), toUInt64(sumIf(Amount, {forwarding_status} BETWEEN 128 AND 191)),
  uniq({src_addr}), arrayMap(a -> toString(a), topKWeighted(10, 100)({src_addr}, toUInt64(Amount))), min(Received), max(Received)
FROM (
  SELECT *, multiIf(
    Port = 0, multiIf(IsOwn, 'own', Reserved > 0 AND {src_prefix_len} < Reserved, 'reserved', ''),
    InOwnNetwork OR arrayExists(t -> t.1 <= Received AND t.2 > Began, Times), '',
    Reserved > 0, 'reserved', has(<known>, Port), 'uncovered', 'unverified') AS Reason
  FROM (
    SELECT *, <port> AS Port, toUInt128({src_addr}) AS Address, toUnixTimestamp64Milli({time}) AS Received,
      toUnixTimestamp64Milli({flow_start}) AS Start,
      if(Start = 0, Received, greatest(least(Received, Start, Received - toUnixTimestamp64Milli({flow_end}) + Start), Received - <longest>)) AS Began,
      <inNetwork> OR (Port, {src_as}) IN <origins> OR lower({src_net_role}) = 'customer' AND (Port, {src_as}) IN <ases> AS InOwnNetwork,
      {src_as} IN <own> AND {src_prefix_len} != 0 OR lower({src_net_role}) = 'own' AND {src_as} NOT IN <customers> AS IsOwn,
      <reserved> AS Reserved
    FROM <source>
    WHERE (<isCustomer> OR <isOutside> AND (lower({in_if_connectivity}) IN <internet> OR <isGlobal>) AND {src_addr} NOT IN <neighbours>)
      AND {src_addr} != toIPv6('::') AND NOT <linkLocal> AND ({src_addr}, {dst_addr}) != (toIPv6('::ffff:0.0.0.0'), toIPv6('::ffff:255.255.255.255'))
  ) AS Flows
  ASOF LEFT JOIN (SELECT Range.1 AS Customer, Range.2 AS First, Range.3 AS Times FROM (SELECT arrayJoin(<ranges>) AS Range)) AS Ranges
    ON Port = Customer AND Address >= First
)
WHERE Reason != ''
GROUP BY Reason, {site}, {exporter}, {in_if}<bySource>
ORDER BY Reason = 'unverified', Packets DESC, {exporter}, {in_if}, Reason, min({src_addr}) LIMIT <limit>`

// longestShownSQL keeps a large customer's prefixes out of an answer.
const longestShownSQL = 1 << 16

// Spoofing answers with the traffic whose sources do not belong where it entered.
func (e *Engine) Spoofing(ctx context.Context, q SpoofingQuestion, now time.Time) (*Spoofing, error) {
	j, t := e.beginTraffic(Traffic{Period: q.Period, Filter: q.Filter, Count: In, By: columns("in_if"), Unit: Packets, also: []Unit{Bits}, AtReceipt: true}, now)
	t, err := j.prepare(ctx, t, 0)
	if err != nil {
		return nil, err
	}
	s := &Spoofing{}
	n, err := j.readNeighbours(ctx, t.Period)
	if err != nil {
		return nil, err
	}
	switch {
	case j.Columns.Find("src_addr") == nil:
		s.Unknown = "The column src_addr is turned off, so sources cannot be checked."
	case t.knownSeconds() == 0:
		s.Unknown = "No single flows are stored for this range."
	case len(n.customers) == 0 && !n.hasOutside:
		s.Unknown = "No interface has the connectivity customer or the boundary external, so no source can be checked. Set them with an interface classifier."
	default:
		err = j.findSpoofed(ctx, q, t, n, s)
	}
	s.Answer = j.Answer
	return s, err
}

func (j *job) findSpoofed(ctx context.Context, q SpoofingQuestion, t Traffic, n *neighbours, s *Spoofing) error {
	t.By = nil // no total adds links up
	if _, err := j.inspect(ctx, t, t.coverage.exporters(), false); err != nil {
		return err
	}
	if len(n.customers) == 0 {
		j.note("No interface has the connectivity customer, so only traffic from outside was checked.")
	} else if !n.hasOutside {
		j.note("No traffic entered by an external interface other than a customer's, so only customers were checked.")
	}
	permitted, err := j.readPermitted(ctx, n, t.Period)
	if err != nil {
		return err
	}
	in, bySource := sqlOfPort("in"), ""
	if q.BySource {
		bySource = ", {src_addr}"
	}
	sql, names := onSource(strings.NewReplacer(
		"<known>", j.params.List("UInt64", permitted.known), "<ranges>", j.literal("["+strings.Join(permitted.ranges, ",")+"]", rangesType),
		"<origins>", j.literal("["+strings.Join(permitted.origins, ",")+"]", pairsType), "<ases>", j.literal("["+strings.Join(permitted.ases, ",")+"]", pairsType),
		"<own>", j.asList(n.ownASes), "<customers>", j.asList(n.customerASes()), "<neighbours>", j.addressList(n.addresses),
		"<port>", in.key, "<isCustomer>", in.isCustomer, "<isOutside>", in.isOutside, "<internet>", internetLinks, "<inNetwork>", inOwnNetwork("src", "in"),
		"<isGlobal>", fmt.Sprintf("if({in_vrf_name} != '', lower({in_vrf_name}) IN ('%s'), {in_vrf} IN (0, 1, %d))",
			strings.ToLower(strings.Join(schemas.GlobalVRFNames(), "', '")), schemas.IOSXRGlobalVRF),
		"<reserved>", reservedLength("{src_addr}"), "<linkLocal>", "("+between("{src_addr}", netip.MustParsePrefix("fe80::/10"))+")",
		"<longest>", fmt.Sprint(spread.Longest.Milliseconds()), "<bySource>", bySource, "<limit>", j.number(q.Limit+1),
	).Replace(spoofingSQL))
	t.By = columns(names...)
	t.By[slices.Index(names, "src_prefix_len")] = &schemas.Column{Name: "src_prefix_len"}
	sql = strings.Replace(sql, "<source>", indent(indent(nested(j.source(t, 0))))[4:], 1)

	run := j.run
	if len(j.params.Inline(sql)) > longestShownSQL {
		run = j.lookUp
	}
	var row Spoofed
	var labels []string
	var first, last int64
	err = run(ctx, sql, func() {
		r, seconds := row, float64(t.knownSeconds())
		r.Exporter, r.ExporterName, r.InIfName, r.Connectivity, r.Provider = address(r.Exporter), labels[0], labels[1], labels[2], labels[3]
		r.BPS, r.PPS, r.First, r.Last, r.Sources = 8*float64(r.Bytes)/seconds, float64(r.Packets)/seconds, time.UnixMilli(first).UTC(), time.UnixMilli(last).UTC(), nil
		for _, source := range row.Sources {
			r.Sources = append(r.Sources, address(source))
		}
		r.Filter = fmt.Sprintf("site = %s and exporter = %s and in_if = %d", filter.Quote(r.Site), r.Exporter, r.InIf)
		s.Rows = append(s.Rows, r)
	}, &row.Reason, &row.Site, &row.Exporter, &row.InIf, &labels, &row.Packets, &row.Bytes, &row.Dropped, &row.SourceCount, &row.Sources, &first, &last)
	if s.Rows = cutToLimit(j, s.Rows, q.Limit); slices.ContainsFunc(s.Rows, func(r Spoofed) bool { return r.Reason == "unverified" }) {
		j.note("An unverified row accuses nobody: no route or network of that customer is known. Give its networks its provider's name as their name or tenant.")
	}
	return err
}

// Table returns the answer as rows.
func (s *Spoofing) Table() *Table {
	t := &Table{Columns: strings.Fields("reason provider exporter in_if in_if_name bps pps packets dropped_packets source_count sources first last"), Notes: s.Notes}
	if s.Unknown != "" {
		t.Notes = append(slices.Clip(t.Notes), s.Unknown)
	}
	for _, r := range s.Rows {
		exporter, sources := output.Shown{Value: r.Exporter, Text: r.Exporter}, output.Shown{Value: r.Sources, Text: strings.Join(r.Sources[:min(len(r.Sources), 5)], " ")}
		if r.ExporterName != "" {
			exporter.Text = r.ExporterName
		}
		moment := func(t time.Time) output.Shown { return output.Shown{Value: t, Text: t.Format(time.DateTime)} }
		t.add(r.Reason, r.Provider, exporter, r.InIf, r.InIfName, bitRate(r.BPS), output.Shown{Value: r.PPS, Text: fmt.Sprintf("%.1f", r.PPS)},
			r.Packets, r.Dropped, r.SourceCount, sources, moment(r.First), moment(r.Last))
	}
	return t
}
