package output

import (
	"bufio"
	"strings"
	"time"

	"github.com/rivo/uniseg"
)

// tableRows is how many rows are held back to find the columns' widths. Later
// rows keep those widths unless they need more.
const tableRows = 1000

type table struct {
	held    [][]string
	widths  []int
	numeric []bool
}

func (t *table) add(out *bufio.Writer, values []any) error {
	row := make([]string, len(values))
	for i, v := range values {
		if i == len(t.widths) {
			t.widths, t.numeric = append(t.widths, 0), append(t.numeric, false)
		}
		value := plain(v)
		switch value := value.(type) {
		case Number:
			t.numeric[i], row[i] = true, string(value)
		case time.Time:
			row[i] = value.Format("2006-01-02 15:04:05.999999999")
		default:
			row[i] = text(value)
		}
		if shown, ok := v.(Shown); ok {
			row[i] = shown.Text
		}
		row[i] = Escape(row[i])
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(row[i]))
	}
	if t.held = append(t.held, row); len(t.held) > tableRows {
		return t.flush(out)
	}
	return nil
}

func (t *table) flush(out *bufio.Writer) error {
	for _, row := range t.held {
		for i, cell := range row {
			padding := strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell))
			if t.numeric[i] {
				row[i] = padding + cell
			} else {
				row[i] = cell + padding
			}
		}
		if _, err := out.WriteString(strings.TrimRight(strings.Join(row, "  "), " ") + "\n"); err != nil {
			return err
		}
	}
	t.held = t.held[:0]
	return nil
}
