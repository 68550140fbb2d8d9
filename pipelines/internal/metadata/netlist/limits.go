package netlist

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// The limits of a list. A million prefixes take about 60 MB as CSV, and NetBox
// writes about 1 kB for each, in pages.
const (
	// MaxSize is the limit for one file or page, in bytes.
	MaxSize   = 256 << 20
	maxRows   = 2_000_000 // in a file, or in all of a source's pages
	maxRow    = 1 << 20   // bytes in a line of CSV, or in an object of JSON
	maxHeader = 64 << 10  // bytes in a line that is tried as the header
	maxValue  = 4 << 10   // bytes in a value that is kept
)

var (
	errTooManyRows = fmt.Errorf("more than the limit of %d rows; join neighbouring prefixes, or split the list", maxRows)
	errRowTooLong  = errors.New("a row is longer than the limit of 1 MiB; is this the right file?")
)

func (r *reader) checkLines() error {
	number := 0
	for line := range bytes.Lines(r.text) {
		if number++; len(line) > maxRow {
			return r.errorAt(number, errRowTooLong)
		}
	}
	return nil
}

// window lets a decoder read text no further than end. Moving end along bounds
// each value before it is built, which takes many times the memory of its text.
type window struct {
	text    []byte
	at, end int
}

func (w *window) Read(p []byte) (int, error) {
	switch {
	case w.at == len(w.text):
		return 0, io.EOF
	case w.at >= w.end:
		return 0, errRowTooLong
	}
	n := copy(p, w.text[w.at:min(w.end, len(w.text))])
	w.at += n
	return n, nil
}
