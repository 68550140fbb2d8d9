package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Talker is one group's totals over a range, scaled by the sampling rate.
type Talker struct {
	Values                []any // of the columns grouped by, in their own types
	Bytes, Packets, Flows uint64
	BitRate               Rate    // over the time that has data
	Share                 float64 // of all that matched, by the measure ranked on
}

// Talkers is the groups with the largest totals.
type Talkers struct {
	Answer
	Rows []Talker
}

// talkersSQL sums Amount to Amount3. Settled is the bytes that a rate can be made from.
const talkersSQL = `SELECT %[1]s, toUInt64(sum(Sums.1)), toUInt64(sum(Sums.2)), toUInt64(sum(Sums.3)), toFloat64(sum(Settled)),
  sum(Sums.%[2]d) / greatest(1, sum(sum(Sums.%[2]d)) OVER ()), %[3]s
FROM %[4]s
GROUP BY %[1]s HAVING sum(Sums.1) + sum(Sums.2) + sum(Sums.3) > 0 ORDER BY sum(Sums.%[2]d) DESC, %[1]s LIMIT %[5]s`

// Talkers answers with the groups that had the most packets, flows or, by any other
// unit, bytes. Those are at the layer of t.Unit. The totals include the newest
// flows, though rates do not while routers have more to report.
func (e *Engine) Talkers(ctx context.Context, t Traffic, by Unit, limit int64, now time.Time) (*Talkers, error) {
	j, t := e.beginTraffic(t, now)
	t, err := j.prepare(ctx, t, 0)
	if err != nil {
		return nil, err
	}
	t.also = []Unit{Packets, Flows}
	newest := t
	newest.read = Period{t.read.To, t.To}
	keys := strings.Join(keyAliases(len(t.By)), ", ")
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
	answer, row := &Talkers{}, Talker{Values: make([]any, len(t.By))}
	var settled float64
	var exporters, all []string
	var into []any
	for i := range row.Values {
		into = append(into, &row.Values[i])
	}
	network := t.knownSeconds()
	sql := fmt.Sprintf(talkersSQL, keys, slices.Index(t.also, by)+2, carriers, nested(union(parts)), j.params.Add("UInt64", fmt.Sprint(limit)))
	err = j.run(ctx, sql, func() {
		talker, known := row, network
		if t.local() {
			known, all = t.coverage.of(exporters, t.read).within(t.read), append(all, exporters...)
		}
		talker.Values, talker.BitRate = slices.Clone(row.Values), per(settled*8, known)
		answer.Rows = append(answer.Rows, talker)
	}, append(into, &row.Bytes, &row.Packets, &row.Flows, &settled, &row.Share, &exporters)...)
	if err == nil {
		_, err = j.inspect(ctx, t, distinct(all), len(answer.Rows) == 0)
	}
	answer.Answer = j.Answer
	return answer, err
}

func distinct(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }
