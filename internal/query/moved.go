package query

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// MovedQuestion asks whose traffic left another way in one period than in an earlier one.
type MovedQuestion struct {
	Before, After Period // they do not overlap
	Filter        filter.Filter
	ByAS          bool
	Limit         int64
}

// Way is an exit interface and an AS path.
type Way struct {
	Exporter  string   `json:"exporter" doc:"Its name, or its address if it has none."`
	Interface string   `json:"interface" doc:"Its name, or its index if it has none."`
	Provider  string   `json:"provider"`
	ASPath    []uint32 `json:"as_path"`
	Prefix    string   `json:"prefix" doc:"The prefix that lost most on the old way, or gained most on the new."`
}

// Move is a destination whose traffic changed its way.
type Move struct {
	Group
	Moved  float64 `json:"moved" doc:"The share of its traffic that changed way, times the lesser of before and after, in bit/s."`
	Before float64 `json:"before" doc:"Its traffic in the earlier period, in bit/s."`
	After  float64 `json:"after" doc:"Its traffic in the later period, in bit/s."`
	Old    Way     `json:"old" doc:"The way that lost the largest share."`
	New    Way     `json:"new" doc:"The way that gained the largest share."`
	Cause  *Change `json:"cause,omitempty" doc:"The route change that explains it, if there is one."`

	seen time.Time // the later period's first flow on the new way
	sure bool      // it rests on too many flows to be chance
}

// Moved is the largest moves.
type Moved struct {
	Answer
	BeforeFrom time.Time `json:"before_from"`
	BeforeTo   time.Time `json:"before_to"`
	Moves      []Move    `json:"moves"`
}

// leastShare is the least share of a destination's traffic that counts as a
// move.
const leastShare = 0.05

// sureErrors is how many standard errors a way's share must change by to be
// more than chance. Where load is shared, a few flows fall differently each time.
const sureErrors = 4

// movedSQL compares each way's share of a destination, not its rate, so that
// traffic which only grew or shrank has not moved. Key1 to Key9 are movedColumns.
// Scatter is 1/n for each period, added, where n is the number of equal flows
// that would vary as much as the real ones.
const movedSQL = `WITH PrefixWays AS (
  SELECT Key1 AS Prefix, %[1]s AS Destination, Key3 AS Exporter, Key4 AS Exit, Key5 AS Path,
    max(Key6) AS ExporterName, max(Key7) AS ExitName, max(Key8) AS Provider, Time >= %[2]s AS Later,
    sum(Amount) * 8 / if(Later, %[3]s, %[4]s) AS Rate, min(Time) AS Seen,
    sum(pow(Amount * 8, 2)) / pow(if(Later, %[3]s, %[4]s), 2) AS Squares
  FROM %[5]s
  GROUP BY Prefix, Destination, Exporter, Exit, Path, Later
), Ways AS (
  SELECT Destination, Path, sum(Old) AS Was, sum(New) AS Now, minIf(First, New > 0) AS Seen,
    sum(OldSquares) AS WasSquares, sum(NewSquares) AS NowSquares,
    [toString(Exporter), max(Names).1, toString(Exit), max(Names).2, max(Names).3] AS Way,
    argMin(Prefix, New - Old) AS Loser, argMax(Prefix, New - Old) AS Gainer
  FROM (
    SELECT Destination, Prefix, Exporter, Exit, Path, max((ExporterName, ExitName, Provider)) AS Names,
      sumIf(Rate, NOT Later) AS Old, sumIf(Rate, Later) AS New, minIf(Seen, Later) AS First,
      sumIf(Squares, NOT Later) AS OldSquares, sumIf(Squares, Later) AS NewSquares
    FROM PrefixWays GROUP BY Destination, Prefix, Exporter, Exit, Path
  )
  GROUP BY Destination, Exporter, Exit, Path
)
SELECT toString(Destination), least(Before, After) * sum(greatest(Gain, 0)) AS Moved, Before, After,
  argMin(arrayPushBack(Way, Loser), Gain), argMin(Path, Gain),
  argMax(arrayPushBack(Way, Gainer), Gain), argMax(Path, Gain), argMax(Seen, Gain),
  toBool(max(pow(Gain / %[8]v, 2) > Share * (1 - Share) * Scatter)) AS Sure
FROM (
  SELECT *, sum(Was) OVER Whole AS Before, sum(Now) OVER Whole AS After, Now / After - Was / Before AS Gain,
    (Now / After + Was / Before) / 2 AS Share,
    sum(WasSquares) OVER Whole / pow(Before, 2) + sum(NowSquares) OVER Whole / pow(After, 2) AS Scatter
  FROM Ways WINDOW Whole AS (PARTITION BY Destination)
)
WHERE Before > 0 AND After > 0 AND toString(Destination) NOT IN ('', '0')
GROUP BY Destination, Before, After HAVING sum(greatest(Gain, 0)) >= %[6]v
ORDER BY Moved DESC, Destination LIMIT %[7]s BY Sure`

var movedColumns = []string{"dst_prefix", "dst_as", "exporter", "out_if", "dst_as_path", "exporter_name", "out_if_name", "out_if_provider", "dst_addr"}

// Moved answers with the destinations whose traffic changed exit or AS path the most.
func (e *Engine) Moved(ctx context.Context, q MovedQuestion, now time.Time) (*Moved, error) {
	by := append(columns(movedColumns...), prefixLength)
	j := e.begin(q.After, now)
	if err := j.prepareCountOnce(ctx, Period{q.Before.From, q.After.To}, Leaving); err != nil {
		return nil, err
	}
	source := func(by ...*schemas.Column) string {
		during := func(p Period) string {
			return j.source(Traffic{Period: p, Filter: q.Filter, Count: Leaving, By: by, Unit: Bits}, 0)
		}
		return indent(nested(union([]string{during(q.Before), during(q.After)})))[2:]
	}
	key, destination := "Key2", by[1:2]
	if !q.ByAS {
		specifics, err := j.specifics(ctx, source(by[0], by[8], prefixLength))
		if err != nil {
			return nil, err
		}
		key, destination = j.mostSpecific(specifics, "Key9", "Key10", "Key1"), by[:1]
	}
	sql := fmt.Sprintf(movedSQL, key, j.number(q.After.From), j.number(q.After.seconds()), j.number(q.Before.seconds()),
		source(by...), leastShare, j.number(q.Limit), sureErrors)

	var moves []Move
	var cells []namedCell
	var m Move
	var value string
	var oldWay, newWay []string
	var oldPath, newPath []uint32
	var seen uint32
	err := j.run(ctx, sql, func() {
		m.Group, m.seen = newGroup(destination, []string{value}), unix(int64(seen)+1) // Time is rounded down
		m.Old, m.New = readWay(oldWay, oldPath), readWay(newWay, newPath)
		moves, cells = append(moves, m), append(cells, m.cells(destination)...)
	}, &value, &m.Moved, &m.Before, &m.After, &oldWay, &oldPath, &newWay, &newPath, &seen, &m.sure)
	if err == nil && len(moves) > 0 {
		j.name(ctx, cells)
		err = j.explain(ctx, moves, Period{q.Before.From, q.After.To})
	}
	moves = slices.DeleteFunc(moves, func(m Move) bool { return !m.sure && m.Cause == nil })
	moves = moves[:min(len(moves), int(q.Limit))]
	return &Moved{j.Answer, unix(q.Before.From), unix(q.Before.To), moves}, err
}

func readWay(texts []string, path []uint32) Way {
	return Way{cmp.Or(texts[1], address(texts[0])), cmp.Or(texts[3], texts[2]), texts[4], slices.Clone(path), texts[5]}
}

// explain finds each move's cause.
func (j *job) explain(ctx context.Context, moves []Move, p Period) error {
	var prefixes []string
	for _, m := range moves {
		prefixes = appendNew(appendNew(prefixes, m.Old.Prefix), m.New.Prefix)
	}
	// Changes before the period say what a later one changed.
	history, err := j.changes(ctx, prefixes, Period{0, p.To})
	if err == nil {
		err = j.flagInitialTable(ctx, history)
	}
	slices.Reverse(history)
	for i := range moves {
		moves[i].Cause = cause(moves[i], history, unix(p.From))
	}
	return err
}
