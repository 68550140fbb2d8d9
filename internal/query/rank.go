package query

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// rank finds t's largest groups, and returns a statement that selects their keys
// without reading a table. It needs no buckets, so it reads coarser tables than
// the graph does.
func (j *job) rank(ctx context.Context, t Traffic, limit int64) (string, error) {
	if len(t.By) == 0 {
		return "", nil
	}
	keys := t.keyList()
	kept, size := keys, "sum(Amount)"
	if t.Unit.interfaceColumn() != "" {
		kept, size = keys+", Interface, Speed", size+" / arraySum(maxMap([Interface], [Speed]).2)"
	}
	sources := j.sources(t, 0)
	if len(sources) > 1 {
		sources = sumEach(sources, kept)
	}
	largest := fmt.Sprintf("SELECT %s FROM %s\nGROUP BY %[1]s ORDER BY %[3]s DESC, %[1]s LIMIT %[4]s", keys, nested(union(sources)), size, j.number(limit))
	return j.listKeys(ctx, t, largest)
}

// listKeys runs a statement that selects some of t's keys, and returns one that does so without reading a table.
func (j *job) listKeys(ctx context.Context, t Traffic, selecting string) (string, error) {
	var list string
	err := j.run(ctx, fmt.Sprintf("SELECT toString(groupArray(tuple(%s))) FROM %s", t.keyList(), nested(selecting)), func() {}, &list)
	return j.ranking(t, list), err
}

// sumEach groups each source by itself, which lets a projection answer it.
func sumEach(sources []string, keys string) (sums []string) {
	for _, source := range sources {
		sums = append(sums, fmt.Sprintf("SELECT %s, sum(Amount) AS Amount FROM %s\nGROUP BY ALL", keys, nested(source)))
	}
	return sums
}

// ranking returns a statement that selects the keys in a list that ClickHouse wrote.
func (j *job) ranking(t Traffic, list string) string {
	var types []string
	for _, c := range t.By {
		types = append(types, lowCardinality.ReplaceAllString(c.Type, "$1"))
	}
	return fmt.Sprintf("SELECT untuple(arrayJoin(CAST(%s AS Array(Tuple(%s)))))", j.params.Add("String", list), strings.Join(types, ", "))
}

var lowCardinality = regexp.MustCompile(`LowCardinality\((\w+)\)`)

// spareCandidates is how many groups besides the largest a shortlist may have.
const spareCandidates = 20

// shortlist is rank, but may add a few groups so as to read no single flows, which
// cost most. A group has at least its traffic of the range's whole minutes, and at most
// that of the minutes that the range touches. So it is out if enough others must have more.
func (j *job) shortlist(ctx context.Context, t Traffic, g grid, limit int64) (string, error) {
	ts, whole := j.tablesFor(t), Period{ceil(t.read.From, minute), floor(t.read.To, minute)}
	most := limit + spareCandidates
	if len(ts) == 1 || whole == t.read || whole.seconds() < 5*minute || t.Unit.interfaceColumn() != "" || int64(len(g.edges))*(most+1) > maxResultRows {
		return j.rank(ctx, t, limit)
	}
	pieces := slices.Concat(ts.cover(Period{floor(t.read.From, minute), whole.From}, 0), ts.coverFinely(whole, 0, t.changed), ts.cover(Period{whole.To, ceil(t.read.To, minute)}, 0))
	keys := t.keyList()
	sums := sumEach(j.sourcesOf(t, pieces, 0), fmt.Sprintf("%s, Time >= %s AND Time < %s AS Whole", keys, j.number(whole.From), j.number(whole.To)))
	bounds := fmt.Sprintf("SELECT %s, sum(Amount) AS AtMost, sumIf(Amount, Whole) AS AtLeast FROM %s\nGROUP BY %[1]s ORDER BY AtMost DESC LIMIT %[3]s",
		keys, nested(union(sums)), j.number(most+1))
	var list string
	var listed int64
	err := j.run(ctx, fmt.Sprintf("WITH arrayFilter((key, most) -> most >= Bar, Keys, Mosts) AS Candidates\nSELECT toString(Candidates), toInt64(length(Candidates)) FROM %s",
		nested(fmt.Sprintf("SELECT groupArray(tuple(%s)) AS Keys, groupArray(AtMost) AS Mosts, arrayReverseSort(groupArray(AtLeast))[%s] AS Bar FROM %s", keys, j.number(limit), nested(bounds)))),
		func() {}, &list, &listed)
	if err == nil && listed > most {
		return j.rank(ctx, t, limit)
	}
	return j.ranking(t, list), err
}

// rankAndCount is rank and count in one reading, for a single bucket of traffic that is not local.
func (j *job) rankAndCount(ctx context.Context, t Traffic, limit int64) (tallies, error) {
	aliases := keyAliases(len(t.By))
	keys, sources := strings.Join(aliases, ", "), j.sources(t, 0)
	if len(j.tablesFor(t)) > 1 {
		sources = sumEach(sources, keys)
	}
	var texts []string
	for i, alias := range aliases {
		texts = append(texts, asText(t.By[i], alias))
	}
	largest := fmt.Sprintf("SELECT %s, grouping(Key1) AS IsTotal, toInt64(sum(Amount)) AS Figure FROM %s\n"+
		"GROUP BY GROUPING SETS ((%[1]s), ()) ORDER BY IsTotal DESC, Figure DESC, %[1]s LIMIT %[3]s", keys, nested(union(sources)), j.number(limit+1))
	ts := tallies{Traffic: t, groups: map[string]*tally{}}
	var isTotal bool
	var key []string
	var figure, rest int64
	err := j.run(ctx, fmt.Sprintf("SELECT toBool(IsTotal), [%s], Figure FROM %s", strings.Join(texts, ", "), nested(largest)), func() {
		if isTotal {
			rest += figure
			return
		}
		ts.of(key).amounts[0], rest = float64(figure)*t.Unit.perAmount(), rest-figure
	}, &isTotal, &key, &figure)
	if rest != 0 {
		ts.of(nil).amounts[0] = float64(rest) * t.Unit.perAmount()
	}
	return ts, err
}

// leads reports whether a view's top groups get rows: those of the first do, and those of another period.
func leads(views []Traffic, i int) bool {
	return len(views[i].By) > 0 && (i == 0 || views[i].Period != views[0].Period)
}

// countLeading counts each view by the leading groups. It returns their keys, the first view's largest first.
func (j *job) countLeading(ctx context.Context, views []Traffic, limit int64, b Buckets) (counted []tallies, keys [][]string, err error) {
	if t := views[0]; len(views) == 1 && b.Step.Seconds == 0 && len(t.By) > 0 && !t.local() {
		ts, err := j.rankAndCount(ctx, t, limit)
		return []tallies{ts}, ts.keys(), err
	}
	alone := !slices.ContainsFunc(views, func(t Traffic) bool { return t.Period != views[0].Period })
	var rankings []string
	for i, view := range views {
		if !leads(views, i) {
			continue
		}
		var ranking string
		switch {
		case view.Rank.needsBuckets():
			ranking, err = j.rankByFigure(ctx, view, j.layOut(view, b), limit)
		case alone:
			ranking, err = j.shortlist(ctx, view, j.layOut(view, b), limit)
		default:
			ranking, err = j.rank(ctx, view, limit)
		}
		if err != nil {
			return nil, nil, err
		}
		rankings = append(rankings, ranking)
	}
	leading := map[string]bool{}
	for i, view := range views {
		ts, err := j.count(ctx, view, union(rankings), j.layOut(view, b))
		if err != nil {
			return nil, nil, err
		}
		if counted = append(counted, ts); !leads(views, i) {
			continue
		}
		for place, key := range ts.keys() {
			id := keyID(key)
			if _, listed := leading[id]; !listed {
				keys = append(keys, key)
			}
			leading[id] = leading[id] || place < int(limit)
		}
	}
	return counted, slices.DeleteFunc(keys, func(key []string) bool { return !leading[keyID(key)] }), nil
}
