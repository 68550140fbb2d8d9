package netlist

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// headerLines is how far down a header is looked for, past titles and notes.
const headerLines = 50

// header is the row that names the columns.
type header struct {
	separator rune
	cells     []string
	positions []int // of each column among the cells, or -1
	line      int
	rest      []byte // the text below it
}

func newCSV(text []byte, separator rune) *csv.Reader {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.ReuseRecord = separator, -1, true
	r.TrimLeadingSpace = separator != '\t'
	return r
}

// findHeader finds the first line that names the first column and another.
func (r *reader) findHeader() (*header, error) {
	rest := r.text
	for number := 1; number <= headerLines && len(rest) > 0; number++ {
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		if len(line) > maxHeader {
			continue
		}
		for _, separator := range ",;\t|" {
			cells, _ := newCSV(line, separator).Read() // a title need not be CSV
			h := &header{separator: separator, cells: cells, line: number, rest: rest}
			if found, err := h.match(r.columns); err != nil {
				return nil, r.errorAt(number, err)
			} else if found {
				return h, r.checkHeader(h)
			}
		}
	}
	var names []string
	for _, column := range r.columns {
		names = append(names, column[0])
	}
	return nil, r.errorAt(1, fmt.Errorf("no header row; it needs the column %s and at least one of %s",
		names[0], strings.Join(names[1:], ", ")))
}

func (r *reader) checkHeader(h *header) error {
	for i, at := range h.positions {
		switch first := slices.Index(h.positions, at); {
		case !r.needsAll:
		case at < 0:
			return r.errorAt(h.line, fmt.Errorf("the header has no column %s; if the file calls it otherwise, write column=header in enrich.lookups", r.columns[i][0]))
		case first < i:
			return r.errorAt(h.line, fmt.Errorf("the header's %q could be %s or %s; give each a column of its own", h.cells[at], r.columns[first][0], r.columns[i][0]))
		}
	}
	return nil
}

func (h *header) match(columns []column) (bool, error) {
	var names []string
	for _, cell := range h.cells {
		names = append(names, fold(cell))
	}
	for _, column := range columns {
		h.positions = append(h.positions, column.find(names))
	}
	if h.positions[0] < 0 || slices.Max(h.positions[1:]) < 0 {
		return false, nil
	}
	for _, at := range h.positions {
		if at >= 0 && slices.Contains(names[at+1:], names[at]) {
			return false, fmt.Errorf("two columns are named %q", h.cells[at])
		}
	}
	return true, nil
}

func (r *reader) readCSV() error {
	if bytes.Count(r.text, []byte("\n")) <= 1 { // Excel for Mac ends lines with CR alone
		r.text = bytes.ReplaceAll(r.text, []byte("\r"), []byte("\n"))
	}
	if err := r.checkLines(); err != nil {
		return err
	}
	h, err := r.findHeader()
	if err != nil {
		return err
	}
	if err := r.checkComments(h); err != nil {
		return err
	}
	r.header = h
	rows := newCSV(h.rest, h.separator)
	rows.Comment = '#'
	for {
		cells, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return r.errorAt(h.line+bad.StartLine, fmt.Errorf("%w; put the whole value in quotes, and double those within it", bad.Err))
		}
		line, _ := rows.FieldPos(0)
		if r.line = h.line + line; err == nil {
			err = r.readRow(h, cells)
		}
		if err != nil {
			return r.errorAt(r.line, err)
		}
	}
}

// checkComments refuses a comment that may be a row, whose first value is a
// name such as #1 or a spreadsheet's #N/A.
func (r *reader) checkComments(h *header) error {
	if h.positions[0] == 0 && !r.needsAll { // no prefix or number starts with #
		return nil
	}
	number := h.line
	for line := range bytes.Lines(h.rest) {
		if number++; line[0] != '#' || bytes.HasPrefix(line, []byte("# ")) {
			continue
		}
		if cells, _ := newCSV(line, h.separator).Read(); len(cells) > h.positions[0] && !slices.Equal(cells, h.cells) {
			return r.errorAt(number, errors.New("this may be a row or a comment; put its first value in quotes, or a space after the #"))
		}
	}
	return nil
}

func (r *reader) readRow(h *header, cells []string) error {
	if slices.Equal(cells, h.cells) { // files were joined
		return nil
	}
	if len(cells) > len(h.cells) && strings.TrimSpace(strings.Join(cells[len(h.cells):], "")) != "" {
		return fmt.Errorf("%d values under a header of %d; put a value that has %q in quotes", len(cells), len(h.cells), h.separator)
	}
	for i, at := range h.positions {
		if r.row[i] = ""; at >= 0 && at < len(cells) {
			r.row[i] = strings.TrimSpace(cells[at])
		}
	}
	return r.emit()
}
