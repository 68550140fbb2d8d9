package netlist

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/weirflow/weir/internal/textparse"
)

// column lists the names that a column goes by, the best first. They are
// matched without regard to case, spaces or punctuation.
type column []string

// read calls visit with each row's values, in the order of columns. The first
// column is one that every row has. The slice is reused. read returns the link
// to the next page, if the JSON has one. An error starts with name and the line.
func read(name string, data []byte, columns []column, visit func(row []string) error) (next string, err error) {
	r := &reader{name: name, columns: columns, visit: visit}
	err = r.read(data)
	return r.next, err
}

func (r *reader) read(data []byte) (err error) {
	if r.text, err = textparse.Text(r.name, data); err != nil {
		return err
	}
	r.row = make([]string, len(r.columns))
	switch start := bytes.TrimSpace(r.text); {
	case len(start) == 0:
		return fmt.Errorf("%s: it is empty", r.name)
	case start[0] == '[' || start[0] == '{':
		return r.readJSON()
	}
	return r.readCSV()
}

type reader struct {
	name    string
	text    []byte
	columns []column
	visit   func([]string) error

	needsAll bool                                           // a header must have each column, and no two of them under one name
	lists    *regexp.Regexp                                 // matches a field of JSON that holds rows, if not listName
	split    func(map[string]any) ([]map[string]any, error) // if set, makes rows of an object of JSON

	row     []string
	next    string
	rows    int
	window  window  // for JSON
	header  *header // for CSV
	line    int     // of the row being read
	counted int     // how much of the JSON line has passed
}

func (r *reader) errorAt(line int, err error) error {
	return fmt.Errorf("%s:%d: %w", r.name, line, err)
}

// emit passes the row on, unless it is blank.
func (r *reader) emit() error {
	for i, value := range r.row {
		if len(value) > maxValue {
			return fmt.Errorf("the %s is longer than the limit of %d bytes", r.columns[i][0], maxValue)
		}
	}
	if r.row[0] != "" {
		if r.rows++; r.rows > maxRows {
			return errTooManyRows
		}
		return r.visit(r.row)
	}
	if slices.ContainsFunc(r.row, func(value string) bool { return value != "" }) {
		return fmt.Errorf("the %s is missing", r.columns[0][0])
	}
	return nil
}

// find returns the first of the column's names that names has, as an index into names, or -1.
func (c column) find(names []string) int {
	for _, name := range c {
		if i := slices.Index(names, name); i >= 0 {
			return i
		}
	}
	return -1
}

func fold(name string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsLetter(c) || unicode.IsDigit(c) {
			return unicode.ToLower(c)
		}
		return -1
	}, name)
}
