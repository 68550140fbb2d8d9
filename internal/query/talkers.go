package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
)

// Talker is one group's totals over a range, scaled by the sampling rate.
type Talker struct {
	Values                []any // of the columns grouped by, in their own types
	Bytes, Packets, Flows uint64
	BitRate               Rate    // over the time that has data
	Ranked                Rate    // the figure that ranks it, if that needs buckets; in bits, packets or flows a second
	Share                 float64 // of all that matched, by the measure ranked on
}

// Talkers is the groups with the largest totals.
type Talkers struct {
	Answer
	Step int64 // the seconds in a bucket, if the rank needs any
	Rows []Talker
}

// talkersSQL sums Amount to Amount3. Settled is the bytes that a rate can be made from.
const talkersSQL = `SELECT %[6]s, toUInt64(sum(Sums.1)), toUInt64(sum(Sums.2)), toUInt64(sum(Sums.3)), toFloat64(sum(Settled)),
  sum(Sums.%[2]d) / greatest(1, sum(sum(Sums.%[2]d)) OVER ()), %[3]s, toInt64(%[7]s) AS Place
FROM %[4]s
GROUP BY %[1]s HAVING sum(Sums.1) + sum(Sums.2) + sum(Sums.3) > 0 ORDER BY Place DESC, sum(Sums.%[2]d) DESC, %[1]s LIMIT %[5]s`

// Talkers answers with the top groups by the question's rank. It measures packets or flows if by
// says so, and otherwise bytes at the layer of the question's Unit. The totals include the
// newest flows, but the rates leave them out while routers have more to report.
func (e *Engine) Talkers(ctx context.Context, q TopQuestion, by Unit, now time.Time) (*Talkers, error) {
	j, t := e.beginTraffic(q.Traffic, now)
	ranked, err := j.rankTalkers(ctx, t, q, by)
	if err != nil {
		return nil, err
	}
	if t, err = j.prepare(ctx, t, 0); err != nil {
		return nil, err
	}
	t.also = []Unit{Packets, Flows}
	newest := t
	newest.read = Period{t.read.To, t.To}
	keys := t.keyList()
	groups, carriers := keys, "emptyArrayString()"
	if t.local() {
		groups, carriers = keys+", Carrier", "groupUniqArray(toString(Carrier))"
	}
	var parts []string
	for settled, part := range []Traffic{newest, t} {
		for _, source := range j.sources(part, 0) {
			parts = append(parts, fmt.Sprintf("SELECT %s, (toInt64(sum(Amount)), toInt64(sum(Amount2)), toInt64(sum(Amount3))) AS Sums, Sums.1 * %d AS Settled FROM %s\nGROUP BY %[1]s",
				groups, settled, nested(source)))
		}
	}
	answer, row := &Talkers{Step: ranked.step}, Talker{Values: make([]any, len(t.By))}
	var settled float64
	var place int64
	var exporters, all []string
	var into []any
	selected := keyAliases(len(t.By))
	for i, c := range t.By {
		if into = append(into, &row.Values[i]); filter.Cuts(c) {
			selected[i] = asText(c, selected[i])
		}
	}
	network := t.knownSeconds()
	sql := fmt.Sprintf(talkersSQL, keys, slices.Index(t.also, by)+2, carriers, nested(union(parts)), j.params.Add("UInt64", fmt.Sprint(q.Limit)),
		strings.Join(selected, ", "), ranked.place)
	err = j.run(ctx, sql, func() {
		talker, known := row, network
		if t.local() {
			known, all = t.coverage.of(exporters, t.read).within(t.read), append(all, exporters...)
		}
		talker.Values, talker.BitRate = slices.Clone(row.Values), per(settled*8, known)
		if settled == 0 && row.Bytes > 0 { // all its traffic is too new for a rate
			talker.BitRate = unknown
		}
		for i, c := range t.By {
			if filter.Cuts(c) {
				talker.Values[i] = readable(c, fmt.Sprint(row.Values[i]))
			}
		}
		talker.Ranked = ranked.figures[place]
		answer.Rows = append(answer.Rows, talker)
	}, append(into, &row.Bytes, &row.Packets, &row.Flows, &settled, &row.Share, &exporters, &place)...)
	if err == nil {
		_, err = j.inspect(ctx, t, distinct(all), len(answer.Rows) == 0)
	}
	answer.Answer = j.Answer
	return answer, err
}

// rankedTalkers is the groups that lead by a figure that needs buckets.
type rankedTalkers struct {
	step    int64
	place   string // SQL for a group's place, counted from the lowest, or 0 if it has none
	figures []Rate // by place
}

func (j *job) rankTalkers(ctx context.Context, t Traffic, q TopQuestion, by Unit) (rankedTalkers, error) {
	ranked := rankedTalkers{place: "0", figures: []Rate{unknown}}
	b, err := j.rankingBuckets(t, q.Buckets)
	if ranked.step = b.Step.Seconds; err != nil || ranked.step == 0 {
		return ranked, err
	}
	if by == Packets || by == Flows {
		t.Unit = by
	}
	if t, err = j.prepare(ctx, t, j.layOut(t, b).grain); err != nil {
		return ranked, err
	}
	counted, keys, err := j.countLeading(ctx, []Traffic{t}, q.Limit, b)
	if err != nil {
		return ranked, err
	}
	var joined, texts []string
	for _, key := range slices.Backward(keys) {
		joined = append(joined, strings.Join(key, "\x00"))
		ranked.figures = append(ranked.figures, t.Rank.of(counted[0].line(counted[0].of(key))))
	}
	for i, alias := range keyAliases(len(t.By)) {
		texts = append(texts, asText(t.By[i], alias))
	}
	ranked.place = fmt.Sprintf("indexOf(%s, arrayStringConcat([%s], char(0)))", j.params.List("String", joined), strings.Join(texts, ", "))
	return ranked, nil
}
