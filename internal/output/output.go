// Package output prints rows as a table, JSON lines, CSV or TSV. Text that came
// from a router or a user stays text: it cannot steer a terminal, and in CSV it
// cannot start a spreadsheet formula.
package output

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"
)

// Format is a way of printing rows.
type Format string

// The formats. All but JSON start with a row of column names.
const (
	Table Format = "table"
	JSON  Format = "json" // one object a line
	CSV   Format = "csv"
	TSV   Format = "tsv"
)

// Flag adds --format to a command's flags.
func Flag(flags *pflag.FlagSet) *Format {
	format := Table
	flags.Var(&format, "format", "print as table, json, csv or tsv")
	return &format
}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "format" }

// Set reads a format's name.
func (f *Format) Set(name string) error {
	format := Format(strings.ToLower(name))
	if !slices.Contains([]Format{Table, JSON, CSV, TSV}, format) {
		return fmt.Errorf("%q is not table, json, csv or tsv", name)
	}
	*f = format
	return nil
}

// Shown is a value that a table shows in a friendlier way, such as "1.2 GB".
// The other formats print Value.
type Shown struct {
	Value any
	Text  string
}

// Writer prints rows as they come. A failed write is remembered, so a caller
// may check only Close.
type Writer struct {
	out      *bufio.Writer
	format   Format
	columns  []string
	terminal bool
	csv      *csv.Writer
	table    table
	line     []byte
	err      error
}

// New starts printing rows with these columns to out.
func New(out io.Writer, format Format, columns ...string) *Writer {
	w := &Writer{out: bufio.NewWriter(out), format: format, columns: columns, terminal: IsTerminal(out)}
	w.csv = csv.NewWriter(w.out)
	if format != JSON {
		header := make([]any, len(columns))
		for i, name := range columns {
			header[i] = name
		}
		_ = w.Row(header...)
	}
	return w
}

// IsTerminal reports whether a reader or writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Row prints one value for each column. It takes numbers, texts, times,
// addresses, anything with a String method, and slices, maps and pointers of those.
func (w *Writer) Row(values ...any) error {
	if w.err != nil {
		return w.err
	}
	switch w.format {
	case JSON:
		w.line = append(appendObject(w.line[:0], w.columns, values), '\n')
		_, w.err = w.out.Write(w.line)
	case CSV:
		w.err = w.csv.Write(w.fields(values, csvField))
	case TSV:
		_, w.err = w.out.WriteString(strings.Join(w.fields(values, tsvField), "\t") + "\n")
	default:
		w.err = w.table.add(w.out, values)
	}
	return w.err
}

// Close prints what is still held back. It does not close the destination.
func (w *Writer) Close() error {
	if w.err == nil {
		w.err = w.table.flush(w.out)
	}
	if w.err == nil {
		w.err = w.out.Flush() // the CSV writer shares this buffer
	}
	return w.err
}

func (w *Writer) fields(values []any, field func(any) string) []string {
	fields := make([]string, len(values))
	for i, v := range values {
		if fields[i] = field(plain(v)); w.terminal {
			fields[i] = Escape(fields[i])
		}
	}
	return fields
}

func csvField(v any) string {
	s := text(v)
	if _, isText := v.(string); !isText || s == "" {
		return s
	}
	// Spreadsheets skip leading blanks before they look for a formula.
	if first := strings.TrimLeft(s, " \n"); first != "" && strings.ContainsRune("=+-@\t\r", rune(first[0])) {
		return "'" + s
	}
	return s
}

var tsvEscapes = strings.NewReplacer(`\`, `\\`, "\t", `\t`, "\n", `\n`, "\r", `\r`)

func tsvField(v any) string {
	if s, isText := v.(string); isText {
		return tsvEscapes.Replace(s)
	}
	return text(v) // JSON, for a list, has no raw tab or newline
}
