package netlist

import (
	"fmt"
	"slices"

	"github.com/weirflow/weir/internal/textparse"
)

// Sheet is a CSV file of some other list than networks, read by the same rules.
type Sheet struct {
	Separator rune
	Ignored   []string // the names in the header that are of no column
	Rows      []Row
}

// Row has a value for each column.
type Row struct {
	Line   int
	Values []string
}

// ReadSheet reads a CSV file. Each column lists the names that it goes by, in lower case and with only
// letters and digits. Every row has the first column. An error starts with name and the line.
func ReadSheet(name string, data []byte, columns [][]string) (*Sheet, error) {
	text, err := textparse.Text(name, data)
	if err != nil {
		return nil, err
	}
	sheet, r := &Sheet{}, &reader{name: name, text: text, row: make([]string, len(columns))}
	for _, names := range columns {
		r.columns = append(r.columns, names)
	}
	r.visit = func(row []string) error {
		sheet.Rows = append(sheet.Rows, Row{r.line, slices.Clone(row)})
		return nil
	}
	if len(text) == 0 {
		return nil, fmt.Errorf("%s: it is empty", name)
	}
	if err := r.readCSV(); err != nil {
		return nil, err
	}
	sheet.Separator = r.header.separator
	for i, cell := range r.header.cells {
		if !slices.Contains(r.header.positions, i) {
			sheet.Ignored = append(sheet.Ignored, cell)
		}
	}
	return sheet, nil
}
