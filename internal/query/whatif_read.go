package query

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/whatif"
	"github.com/weirflow/weir/schemas"
)

const (
	// linkMemory is how far before a range's end links are looked for, since a backup may be idle within it.
	linkMemory = 7 * day
	// maxDestinations bounds those of a question, which take 48 bytes each.
	maxDestinations = 4_000_000
)

// networkReader reads what package whatif needs.
type networkReader struct {
	*job
	WhatIfQuestion
	whatif.Traffic

	exporters []*whatif.Exporter
	places    map[portID]int // in Links
	ids       []portID       // by link
	lastSeen  []int64        // by link, to the hour
	wayIDs    []uint64
	byAS      bool   // single flows have expired
	whole     Period // as asked, before it was narrowed to its peak
	routesAt  time.Time
}

// readNetwork reads a question's traffic and the routes of its time. With
// nothing down it has every destination, and otherwise those that may move.
func (j *job) readNetwork(ctx context.Context, q WhatIfQuestion) (*whatif.Network, *networkReader, error) {
	r := &networkReader{job: j, WhatIfQuestion: q, places: map[portID]int{}, whole: q.Period}
	err := r.readLinks(ctx)
	if err == nil {
		err = r.readLinkASes(ctx, "out_if", "dst_peer_as", "route_source = 'router'", 0.2, func(l *whatif.Link) *[]uint32 { return &l.PastNeighbours })
	}
	if err == nil && q.Peak {
		err = r.narrowToPeak(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	t, err := r.readWays(ctx)
	if err != nil || len(r.Ways) == 0 {
		return nil, r, err
	}
	request := whatif.RouteRequest{Exporters: r.exporters, All: r.byAS || q.allWays || !q.NamesFailure()}
	if err := r.readDestinations(ctx, t, &request); err != nil {
		return nil, nil, err
	}
	routes, err := r.readRoutes(ctx, t, request)
	if err == nil {
		err = r.readArrivals(ctx, routes)
	}
	if err != nil {
		return nil, nil, err
	}
	return whatif.New(r.Traffic, routes, q.Multipath), r, nil
}

// readRoutes reads the routes of the time when t's traffic ends, since those of a router
// that has left are gone later. If there were none, it reads the present ones.
func (r *networkReader) readRoutes(ctx context.Context, t Traffic, request whatif.RouteRequest) (*whatif.Routes, error) {
	usable := func(s whatif.Source) bool { return s.Usable }
	heard := t.coverage.of(t.coverage.exporters(), t.Period)
	if request.At = unix(t.To); len(heard) > 0 {
		request.At = unix(heard[len(heard)-1].To)
	}
	routes, err := r.Routes.ReadRoutes(ctx, request)
	if err == nil && !slices.ContainsFunc(routes.Sources, usable) {
		request.At = r.asked
		if routes, err = r.Routes.ReadRoutes(ctx, request); err == nil && slices.ContainsFunc(routes.Sources, usable) {
			r.note("No routes are known for that time, so the present ones are used.")
		}
	}
	r.routesAt = request.At
	return routes, err
}

// lately is the condition on flows_1h for the time in which links are looked for.
func (r *networkReader) lately() string {
	return r.during(Period{floor(max(0, min(r.whole.From, r.whole.To-linkMemory)), hour), r.whole.To})
}

func describesExporter(name string) bool {
	return name == "site" || strings.HasPrefix(name, "exporter")
}
func describesLink(name string) bool { return strings.HasPrefix(name, "out_if") }

// readLinks lists the interfaces that flows name on either side, each with its latest labels.
func (r *networkReader) readLinks(ctx context.Context) error {
	var names, sides []string
	for _, c := range builtIn {
		if c.Rollup && (describesExporter(c.Name) || describesLink(c.Name)) {
			names = append(names, c.Name)
		}
	}
	list := strings.Join(names, ", ")
	texts := "[toString(" + strings.Join(names, "), toString(") + ")]"
	for _, side := range []*strings.Replacer{strings.NewReplacer(), strings.NewReplacer("out_if", "in_if")} {
		sides = append(sides, fmt.Sprintf("SELECT CAST(%s AS Array(String)) AS Labels, toInt64(max(time)) AS Last FROM flows_1h WHERE %s GROUP BY %s",
			side.Replace(texts), r.lately(), side.Replace(list)))
	}
	var values []string
	var last int64
	exporters := map[portID]*whatif.Exporter{}
	// Within an hour, labels that polling has filled in are the later ones.
	return r.lookUp(ctx, "SELECT Labels, Last FROM "+nested(union(sides))+" ORDER BY Last DESC, arrayCount(L -> L NOT IN ('', '0'), Labels) DESC, Labels", func() {
		own, ofExporter := whatif.Labels{}, whatif.Labels{}
		for i, name := range names {
			if describesLink(name) {
				own[name] = values[i]
			} else {
				ofExporter[name] = values[i]
			}
		}
		index, _ := strconv.ParseUint(own["out_if"], 10, 32)
		speed, _ := strconv.ParseFloat(own["out_if_speed"], 64)
		router := portID{site: ofExporter["site"], exporter: ofExporter["exporter"]}
		if exporters[router] == nil {
			ofExporter["exporter"] = address(router.exporter)
			addr, _ := netip.ParseAddr(ofExporter["exporter"])
			exporters[router] = &whatif.Exporter{ExporterID: schemas.ExporterID{Site: router.site, Addr: addr}, Name: ofExporter["exporter_name"], Labels: ofExporter}
			r.exporters = append(r.exporters, exporters[router])
		}
		id := portID{router.site, router.exporter, uint32(index)}
		if _, seen := r.places[id]; !seen {
			r.places[id], r.ids, r.lastSeen = len(r.Links), append(r.ids, id), append(r.lastSeen, last)
			r.Links = append(r.Links, whatif.Link{
				Exporter: exporters[router], Index: id.index, Name: own["out_if_name"], Provider: own["out_if_provider"],
				Boundary: own["out_if_boundary"], Speed: speed * 1e6, Description: own["out_if_description"], Labels: own,
			})
		}
	}, &values, &last)
}

// readLinkASes lists, for each link, the ASes in a column of whose traffic on that router it has had some share.
func (r *networkReader) readLinkASes(ctx context.Context, side, column, condition string, share float64, list func(*whatif.Link) *[]uint32) error {
	var id portID
	var ases []uint32
	return r.lookUp(ctx, fmt.Sprintf(`SELECT toString(site), toString(exporter), %[1]s, groupArray(%[2]s) FROM (
  SELECT site, exporter, %[1]s, %[2]s, toInt64(sum(ip_bytes)) AS Bytes, sum(Bytes) OVER (PARTITION BY site, exporter, %[2]s) AS Whole
  FROM flows_1h WHERE %[3]s AND %[2]s != 0 AND %[1]s != 0 AND %[4]s GROUP BY site, exporter, %[1]s, %[2]s
) WHERE Bytes > Whole * %[5]v GROUP BY site, exporter, %[1]s`, side, column, r.lately(), condition, share), func() {
		if i, known := r.places[id]; known {
			*list(&r.Links[i]) = ases
		}
	}, &id.site, &id.exporter, &id.index, &ases)
}

// exitColumns are the first of a Traffic's By, and exitKeys selects them for a portID.
var exitColumns = []string{"site", "exporter", "out_if"}

const exitKeys = "toString(Key1), toString(Key2), Key3"

// rate makes bit/s of a link's bytes, over the time in which its exporter was heard.
func (t Traffic) rate(id portID, bytes int64) float64 {
	return float64(max(bytes, 0)) * 8 / float64(max(1, t.coverage.of([]string{id.exporter}, t.read).within(t.read)))
}

// readArrivals reads what enters by each link, and by which link each neighbour's own traffic does.
func (r *networkReader) readArrivals(ctx context.Context, routes *whatif.Routes) error {
	t, err := r.prepare(ctx, Traffic{Period: r.Period, Count: In, By: columns("site", "exporter", "in_if"), Unit: Bits}, 0)
	if err != nil {
		return err
	}
	var id portID
	var bytes int64
	err = r.run(ctx, "SELECT "+exitKeys+", toInt64(sum(Amount)) FROM "+nested(r.source(t, 0))+" GROUP BY Key1, Key2, Key3", func() {
		if i, known := r.places[id]; known {
			r.Links[i].Inbound = t.rate(id, bytes)
		}
	}, &id.site, &id.exporter, &id.index, &bytes)
	ases := map[string]bool{}
	for _, s := range routes.Sources {
		if s.Usable && s.Session != whatif.IBGP {
			ases[fmt.Sprint(s.NeighbourAS)] = true
		}
	}
	if err != nil || len(ases) == 0 {
		return err
	}
	return r.readLinkASes(ctx, "in_if", "src_as", "src_as IN "+r.params.List("UInt32", slices.Collect(maps.Keys(ases))), 0.5,
		func(l *whatif.Link) *[]uint32 { return &l.MainSources })
}

// narrowToPeak shortens the range to the bucket in which most left by the links that fail, or else by the upstream links.
func (r *networkReader) narrowToPeak(ctx context.Context) error {
	step := int64(5 * minute)
	if r.seconds() <= 6*hour {
		step = minute
	}
	step = max(step, r.tables(r.now).grain(r.Period.From))
	t, err := r.prepare(ctx, Traffic{Period: r.Period, Count: Out, By: columns(exitColumns...), Unit: Bits}, step)
	if t.read = (Period{ceil(t.read.From, step), floor(t.read.To, step)}); err != nil || t.read.From >= t.read.To {
		return err
	}
	var failing, upstream, all []string
	down := r.Down.Holds()
	for i, id := range r.ids {
		l, key := &r.Links[i], fmt.Sprint(id.site, " ", id.exporter, " ", id.index)
		toPeer := func(as uint32) bool { return down(l.FactsOfPeer(netip.Addr{}, as)) }
		if all = append(all, key); r.namesDown() && (down(l.Facts()) || slices.ContainsFunc(l.PastNeighbours, toPeer)) {
			failing = append(failing, key)
		}
		if l.Boundary != "internal" && !l.ToCustomer() {
			upstream = append(upstream, key)
		}
	}
	for _, links := range [][]string{failing, upstream, all} {
		if len(links) == 0 {
			continue
		}
		var start int64
		err := r.run(ctx, fmt.Sprintf(`SELECT Bucket FROM (
  SELECT toInt64(intDiv(Time, %[1]s) * %[1]s) AS Bucket, Key1, Key2, Key3, toInt64(sum(Amount)) AS Bytes FROM %[2]s GROUP BY Bucket, Key1, Key2, Key3
) WHERE concatWithSeparator(' ', toString(Key1), toString(Key2), toString(Key3)) IN %[3]s
GROUP BY Bucket HAVING sum(Bytes) > 0 ORDER BY sum(Bytes) DESC, Bucket DESC LIMIT 1`, r.number(step), nested(r.source(t, step)), r.params.List("String", links)), func() {}, &start)
		if err != nil {
			return err
		}
		if start > 0 {
			r.Period, r.Answer.From, r.Answer.To = Period{start, start + step}, unix(start), unix(start+step)
			break
		}
	}
	return nil
}

// readTrends fits a line through each link's busiest hour of each day, on the wire.
// Day 0 is the end of the range that was asked for.
func (r *networkReader) readTrends(ctx context.Context) (map[int]whatif.Trend, error) {
	p := Period{ceil(r.whole.From, day), floor(r.whole.To, day)}
	if p.seconds() < 2*whatif.LeastDays*day {
		p.From = max(0, p.To-trendDays*day)
	}
	trends := map[int]whatif.Trend{}
	if p.From = max(p.From, p.To-2*365*day); p.From >= p.To {
		return trends, nil
	}
	t, err := r.prepareCounting(ctx, Traffic{Period: p, Count: Out, By: columns(exitColumns...), Unit: WireBits})
	if err != nil {
		return nil, err
	}
	var id portID
	var hours, bytes []int64
	return trends, r.run(ctx, fmt.Sprintf(`SELECT %s, groupArray(Busiest), groupArray(Most) FROM (
  SELECT Key1, Key2, Key3, argMax(Hour, Bytes) AS Busiest, max(Bytes) AS Most FROM (
    SELECT Key1, Key2, Key3, toInt64(intDiv(Time, 3600) * 3600) AS Hour, toInt64(sum(Amount)) AS Bytes FROM %s GROUP BY Key1, Key2, Key3, Hour
  ) GROUP BY Key1, Key2, Key3, intDiv(Hour, 86400)
) GROUP BY Key1, Key2, Key3`, exitKeys, nested(r.source(t, hour))), func() {
		var peaks []whatif.Peak
		for i, h := range hours {
			peaks = append(peaks, whatif.Peak{Day: float64(h-r.whole.To) / day, Rate: float64(bytes[i]) * 8 / hour})
		}
		trend, fits := whatif.Fit(peaks)
		if i, known := r.places[id]; known && fits {
			trends[i] = trend
		}
	}, &id.site, &id.exporter, &id.index, &hours, &bytes)
}

// trendDays is the history that growth comes from, unless the range is long enough itself.
const trendDays = 90

func labelsFilter(labels whatif.Labels) string {
	var terms []string
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		terms = append(terms, name+" = "+filter.Quote(labels[name]))
	}
	return strings.Join(terms, " and ")
}
