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
	keys := strings.Join(keyAliases(len(t.By)), ", ")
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
	err := j.run(ctx, fmt.Sprintf("SELECT toString(groupArray(tuple(%s))) FROM %s", strings.Join(keyAliases(len(t.By)), ", "), nested(selecting)), func() {}, &list)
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
	keys := strings.Join(keyAliases(len(t.By)), ", ")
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
