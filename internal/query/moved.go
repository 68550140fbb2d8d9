package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// MovedQuestion asks whose traffic left another way in one period than in an earlier one.
type MovedQuestion struct {
	Before, After Period // they do not overlap
	Filter        filter.Filter
	ByAS          bool
	Limit         int64

	traffic [2]Traffic // of the two periods, prepared
}

// Way is an exit interface and an AS path.
type Way struct {
	Exporter  string   `json:"exporter" doc:"Its name, or its address if it has none."`
	Address   string   `json:"exporter_address"`
	Site      string   `json:"site"`
	Interface string   `json:"interface" doc:"Its name, or its index if it has none."`
	Provider  string   `json:"provider"`
	ASPath    []uint32 `json:"as_path"`
	NextHop   string   `json:"next_hop" doc:"That of most of its traffic. Empty if unknown."`
	Prefix    string   `json:"prefix" doc:"The prefix that lost most on the old way, or gained most on the new."`

	source uint32 // of its path, as waysSQL ranks it
}

// borrowedRoute is the rank of another router's route. Only the exporter's own ranks higher.
const borrowedRoute = 2

// Move is a destination whose traffic changed its way.
type Move struct {
	Group
	VRF    string  `json:"vrf" doc:"The name of the destination's VRF, or # and its number. Empty for the global table."`
	Moved  float64 `json:"moved" doc:"The share of its traffic that changed way, times the lesser of before and after, in bit/s."`
	Before float64 `json:"before" doc:"Its traffic in the earlier period, in bit/s."`
	After  float64 `json:"after" doc:"Its traffic in the later period, in bit/s."`
	Old    Way     `json:"old" doc:"The way that lost the largest share."`
	New    Way     `json:"new" doc:"The way that took it."`
	Cause  *Change `json:"cause,omitempty" doc:"The route change that explains it, if there is one."`

	seen    time.Time // the later period's first flow on the new way
	evident bool      // the traffic alone shows it, with no route change
}

// Moved is the largest moves.
type Moved struct {
	Answer
	BeforeFrom time.Time `json:"before_from"`
	BeforeTo   time.Time `json:"before_to"`
	Moves      []Move    `json:"moves"`
	Unknown    string    `json:"unknown,omitempty" doc:"Why the periods cannot be compared, if they cannot."`
}

var movedColumns = []string{
	"dst_as", "dst_addr", "dst_prefix_len", "site", "exporter", "out_if", "dst_as_path", "route_source", "next_hop",
	"exporter_name", "out_if_name", "out_if_provider", "in_vrf", "in_vrf_name", "out_vrf", "out_vrf_name",
}

// summedBy are the columns that waysSQL first groups by, besides an address.
const summedBy = "{dst_as}, {dst_prefix_len}, {site}, {exporter}, {out_if}, {dst_as_path}, {route_source}, {next_hop}, {in_vrf}, {in_vrf_name}, {out_vrf}, {out_vrf_name}"

// movedKeys writes {column} as the key that holds that column.
var movedKeys = func() *strings.Replacer {
	var pairs []string
	for i, name := range movedColumns {
		pairs = append(pairs, "{"+name+"}", fmt.Sprint("Key", i+1))
	}
	return strings.NewReplacer(pairs...)
}()

// destinationVRF is SQL for Move.VRF, by the rule of schemas.Flow.DstVRF.
func destinationVRF() string {
	side := func(side string) string {
		return fmt.Sprintf("multiIf(lower({%[1]s_vrf_name}) IN ('%[2]s'), '', {%[1]s_vrf_name} != '', toString({%[1]s_vrf_name}), "+
			"{%[1]s_vrf} IN (0, 1, %[3]d), '', concat('#', toString({%[1]s_vrf})))",
			side, strings.ToLower(strings.Join(schemas.GlobalVRFNames(), "', '")), schemas.IOSXRGlobalVRF)
	}
	return fmt.Sprintf("if((%s AS OutVRF) = '' OR {out_vrf_name} = '' AND {in_vrf} = {out_vrf},\n      %s, OutVRF)", side("out"), side("in"))
}

// waysSQL selects the ways of the destinations whose shares changed most.
//
// Sums groups the flows before any text is written for them.
//
// A path is only as good as its source. Where an exit has paths from a better
// source too, as when BMP starts or stops, the lesser ones count as the busiest
// of those. Squares is for the scatter that sampling alone would give.
const waysSQL = `WITH Sums AS (
  SELECT %[9]s AS Address, %[10]s, Time >= %[3]s AS Later,
    max({exporter_name}) AS ExporterName, max({out_if_name}) AS ExitName, max({out_if_provider}) AS Provider, min(Time) AS Earliest,
    sum(Amount) AS Bytes, sum(toFloat64(Amount) * Amount) AS BytesSquared
  FROM %[6]s
  GROUP BY ALL
), Sightings AS (
  SELECT %[11]s AS Prefix, %[1]s AS Destination,
    %[2]s AS VRF,
    {site} AS Site, {exporter} AS Exporter, {out_if} AS Exit, {dst_as_path} AS OwnPath, {next_hop} AS Hop, Later,
    multiIf({route_source} = 'router', 3, {route_source} = 'other_router', 2, notEmpty(OwnPath)) AS Source,
    max([toString(ExporterName), toString(ExitName), toString(Provider)]) AS Names, min(Earliest) AS First,
    sum(Bytes) * 8 / if(Later, %[4]s, %[5]s) AS Rate, sum(BytesSquared) * 64 / pow(if(Later, %[4]s, %[5]s), 2) AS Squares
  FROM Sums
  WHERE toString(Destination) NOT IN ('', '0')
  GROUP BY Prefix, Destination, VRF, Site, Exporter, Exit, OwnPath, Hop, Later, Source
), PrefixWays AS (
  SELECT Destination, VRF, Site, Exporter, Exit, Path, Prefix, max(Names) AS AnyNames, max(Source) AS BestSource, argMax(Hop, (Source, Rate)) AS BusiestHop,
    sumIf(Rate, NOT Later) AS Old, sumIf(Rate, Later) AS New, minIf(First, Later) AS FirstNew,
    sumIf(Squares, NOT Later) AS OldSquares, sumIf(Squares, Later) AS NewSquares
  FROM (
    SELECT *, multiIf(Source = max(Source) OVER OneExit, OwnPath,
      Later, argMax(OwnPath, (Source, Later, Rate)) OVER OneExit, argMax(OwnPath, (Source, NOT Later, Rate)) OVER OneExit) AS Path
    FROM Sightings WINDOW OneExit AS (PARTITION BY Destination, VRF, Site, Exporter, Exit)
  )
  GROUP BY Destination, VRF, Site, Exporter, Exit, Path, Prefix
), Ways AS (
  SELECT Destination, VRF, Path, sum(Old) AS Was, sum(New) AS Now, sum(OldSquares) AS WasSquares, sum(NewSquares) AS NowSquares,
    minIf(FirstNew, New > 0) AS Seen, max(BestSource) AS WaySource,
    arrayConcat([toString(Site), toString(Exporter), toString(Exit), toString(argMax(BusiestHop, Old + New)),
      toString(argMin(Prefix, New - Old)), toString(argMax(Prefix, New - Old))], max(AnyNames)) AS Texts
  FROM PrefixWays GROUP BY Destination, VRF, Site, Exporter, Exit, Path
)
SELECT toString(Destination), toString(VRF), groupArray(Texts), groupArray(Path), groupArray([Was, Now, WasSquares, NowSquares]), groupArray(Seen), groupArray(toUInt32(WaySource))
FROM (
  SELECT *, sum(Was) OVER Whole AS Before, sum(Now) OVER Whole AS After, greatest(Was / Before - Now / After, 0) AS Loss
  FROM Ways WINDOW Whole AS (PARTITION BY Destination, VRF)
)
WHERE Before > 0 AND After > 0
GROUP BY Destination, VRF, Before, After HAVING sum(Loss) >= %[7]v
ORDER BY least(least(Before, After) * sum(Loss), sum(if(Was = 0, Now, greatest(Was - Now, 0)))) DESC, Destination, VRF LIMIT %[8]d`

const (
	// shiftsJudged is how many destinations are looked at closely.
	shiftsJudged = 5000
	// causesSought is how many shifts that may be chance are checked against the route history.
	causesSought = 200
)

// Moved answers with the destinations whose traffic changed exit or AS path the most.
func (e *Engine) Moved(ctx context.Context, q MovedQuestion, now time.Time) (*Moved, error) {
	j := e.begin(q.After, now)
	for i, p := range []Period{q.Before, q.After} {
		t, err := j.prepare(ctx, Traffic{Period: p, Filter: q.Filter, Count: Leaving, By: columns("out_if"), Unit: Bits, AtReceipt: true}, 0)
		if err != nil {
			return nil, err
		}
		q.traffic[i] = t
	}
	moves, err := j.shifts(ctx, q)
	if err != nil {
		return nil, err
	}
	counts, most := map[bool]int64{}, map[bool]int64{true: q.Limit, false: causesSought}
	moves = slices.DeleteFunc(moves, func(m Move) bool {
		counts[m.evident]++
		return counts[m.evident] > most[m.evident]
	})
	if err := j.explain(ctx, moves, q); err != nil {
		return nil, err
	}
	moves = slices.DeleteFunc(moves, func(m Move) bool { return !m.evident && m.Cause == nil })
	moved := &Moved{BeforeFrom: unix(q.Before.From), BeforeTo: unix(q.Before.To), Moves: moves[:min(len(moves), int(q.Limit))]}
	var cells []namedCell
	for _, m := range moved.Moves {
		cells = append(cells, m.cells(q.destination())...)
	}
	if j.name(ctx, cells); len(moves) == 0 {
		moved.Unknown, err = j.whyIncomparable(ctx, q)
	}
	moved.Answer = j.Answer
	return moved, err
}

func (q MovedQuestion) destination() []*schemas.Column {
	if q.ByAS {
		return columns("dst_as")
	}
	return columns("dst_prefix")
}

// bothPeriods is a subquery for the flows of the two periods, with some columns as keys.
func (j *job) bothPeriods(q MovedQuestion, names ...string) string {
	by := columns(names...)
	for i, name := range names {
		if name == prefixLength.Name {
			by[i] = prefixLength
		}
	}
	before, after := q.traffic[0], q.traffic[1]
	before.By, after.By = by, by
	return indent(nested(union([]string{j.source(before, 0), j.source(after, 0)})))[2:]
}

// shifts returns what may be moves, the largest first.
func (j *job) shifts(ctx context.Context, q MovedQuestion) ([]Move, error) {
	key, standIn := "{dst_as}", network("{dst_addr}", "{dst_prefix_len}")
	if !q.ByAS {
		specifics, err := j.specifics(ctx, j.bothPeriods(q, "dst_addr", "dst_prefix_len"))
		if err != nil {
			return nil, err
		}
		key, standIn = j.mostSpecific(specifics, "Address", "{dst_prefix_len}", "Prefix"), j.standIn(specifics, "{dst_addr}", standIn)
	}
	sql := fmt.Sprintf(movedKeys.Replace(waysSQL), movedKeys.Replace(key), movedKeys.Replace(destinationVRF()), j.number(q.After.From),
		j.number(max(q.traffic[1].knownSeconds(), 1)), j.number(max(q.traffic[0].knownSeconds(), 1)), j.bothPeriods(q, movedColumns...), minShare, shiftsJudged,
		movedKeys.Replace(standIn), movedKeys.Replace(summedBy), movedKeys.Replace(filter.PrefixText("Address", "{dst_prefix_len}")))

	var moves []Move
	var destination, vrf string
	var texts [][]string
	var paths [][]uint32
	var rates [][]float64
	var seen []uint32
	var sources []uint32
	err := j.run(ctx, sql, func() {
		ways := make([]wayTraffic, len(texts))
		for i, t := range texts {
			ways[i] = wayTraffic{
				Way: Way{
					Site: t[0], Address: address(t[1]), NextHop: address(t[3]), ASPath: paths[i], source: sources[i],
					Exporter: cmp.Or(t[6], address(t[1])), Interface: cmp.Or(t[7], t[2]), Provider: t[8],
				},
				exit: t[2], loser: t[4], gainer: t[5], seen: unix(int64(seen[i]) + 1), // Time is rounded down
				was: rates[i][0], now: rates[i][1], wasSquares: rates[i][2], nowSquares: rates[i][3],
			}
		}
		if m, found := judge(ways); found {
			m.Group, m.VRF = newGroup(q.destination(), []string{destination}), vrf
			moves = append(moves, m)
		}
	}, &destination, &vrf, &texts, &paths, &rates, &seen, &sources)
	slices.SortStableFunc(moves, func(a, b Move) int { return cmp.Compare(b.Moved, a.Moved) })
	return moves, err
}

// whyIncomparable says which period has no traffic to compare, or returns "".
func (j *job) whyIncomparable(ctx context.Context, q MovedQuestion) (string, error) {
	column, known := prefixLength, "Key1 >= 0"
	if q.ByAS {
		column, known = builtIn.Find("dst_as"), "Key1 != 0"
	}
	exists := func(t Traffic, condition string) (found bool, err error) {
		t.By = []*schemas.Column{column}
		err = j.lookUp(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE %s LIMIT 1", nested(j.source(t, 0)), condition), func() { found = true })
		return found, err
	}
	for i, period := range []string{"earlier", "later"} {
		if routed, err := exists(q.traffic[i], "Amount > 0 AND "+known); err != nil {
			return "", err
		} else if routed {
			continue
		}
		switch flows, err := exists(q.traffic[i], "Amount > 0"); {
		case flows:
			return "No flow of the " + period + " period has a route, so what moved is unknown.", err
		case len(q.Filter.Columns()) > 0:
			return "The " + period + " period has no flows that match the filter, so what moved is unknown.", err
		default:
			return "The " + period + " period has no flows, so what moved is unknown.", err
		}
	}
	return "", nil
}

// Table returns the answer as rows.
func (moved *Moved) Table() *Table {
	t := &Table{Columns: strings.Fields("destination moved_bps old_exit old_path new_exit new_path changed_at cause vrf"), Notes: moved.Notes}
	if moved.Unknown != "" {
		t.Notes = append(slices.Clip(t.Notes), moved.Unknown)
	}
	exit := func(w Way) string { return w.Exporter + " " + w.Interface }
	for _, m := range moved.Moves {
		at, cause := "", "no route change found"
		if m.Cause != nil {
			at, cause = m.Cause.Time.Format(time.RFC3339), m.Cause.Summary
		}
		destination := output.Shown{Value: m.Key[0].Value, Text: strings.TrimSpace(m.Key[0].Value + " " + m.Key[0].Name)}
		t.add(destination, bitRate(m.Moved), exit(m.Old), PathText(m.Old.ASPath), exit(m.New), PathText(m.New.ASPath), at, cause, m.VRF)
	}
	return t
}
