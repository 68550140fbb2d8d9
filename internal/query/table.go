package query

import (
	"io"
	"math"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/weirflow/weir/internal/output"
)

// Table is an answer as rows.
type Table struct {
	Columns []string
	Rows    [][]any
	Notes   []string
}

// Write prints the rows. Text from routers stays text in every format.
func (t *Table) Write(out io.Writer, format output.Format) error {
	w := output.New(out, format, t.Columns...)
	for _, row := range t.Rows {
		_ = w.Row(row...) // Close reports it
	}
	return w.Close()
}

func (t *Table) add(values ...any) { t.Rows = append(t.Rows, values) }

// keyValues returns one value for each of the n columns grouped by.
func keyValues(g Group, n int) []any {
	values := slices.Repeat([]any{"(other)"}, n)
	for i, cell := range g.Key {
		values[i] = cell.Value
	}
	return values
}

func bitRate(rate float64) output.Shown {
	return output.Shown{Value: uint64(math.Round(rate)), Text: humanize.SIWithDigits(math.Round(rate), 1, "bit/s")}
}
