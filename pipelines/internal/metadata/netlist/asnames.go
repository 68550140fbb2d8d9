package netlist

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/pipelines/internal/config"
)

var asNameColumns = []column{asnColumn, {"name", "asname", "autonomoussystemorganization", "organization", "description"}}

type asName struct {
	asn  uint32
	name string
}

// ASNames reads a list of AS numbers and names in CSV or JSON, or as the registries write it.
func ASNames(name string, data []byte) (map[uint32]string, error) {
	rows, _, err := readASNames(name, data, func(asn uint32) error { return fmt.Errorf("AS%d has no name", asn) })
	return byNumber(rows), err
}

// FetchASNames reads every page of such a list. Its reader cannot correct it, so
// a row with no name is left out, and a byte that is not UTF-8 is replaced.
func FetchASNames(ctx context.Context, url string) (map[uint32]string, error) {
	rows, err := Fetch(ctx, config.HTTPSource{URL: url}, func(name string, data []byte) ([]asName, string, error) {
		if bytes.IndexByte(data, 0) < 0 { // else it may be UTF-16
			data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
		}
		return readASNames(name, data, func(uint32) error { return nil })
	})
	return byNumber(rows), err
}

func byNumber(rows []asName) map[uint32]string {
	names := make(map[uint32]string, len(rows))
	for _, row := range rows {
		names[row.asn] = row.name
	}
	return names
}

func readASNames(name string, data []byte, unnamed func(asn uint32) error) (rows []asName, next string, err error) {
	visit := func(row []string) error {
		asn, err := textparse.ASN(row[0])
		if err != nil {
			return err
		} else if row[1] == "" {
			return unnamed(asn)
		}
		rows = append(rows, asName{asn, row[1]})
		return nil
	}
	text, err := textparse.Text(name, data)
	if err != nil {
		return nil, "", err
	}
	r := &reader{name: name, text: text, columns: asNameColumns, visit: visit}
	if r.isRegistryList() {
		err = r.readRegistryList()
	} else {
		next, err = read(name, text, asNameColumns, visit)
	}
	return rows, next, err
}

// registryLine matches a line such as "1 LVLT-1 - Level 3 Parent, LLC, US", and leaves out the country.
var registryLine = regexp.MustCompile(`^((?i:AS)?\d+)(?:\s+(.*?)(?:, ?[A-Z]{2})?)?$`)

// isRegistryList tells such lines from CSV, whose title may start with a number too.
func (r *reader) isRegistryList() bool {
	first, _, _ := bytes.Cut(bytes.TrimSpace(r.text), []byte("\n"))
	if len(first) > maxValue || !registryLine.Match(bytes.TrimSpace(first)) {
		return false
	}
	h, _ := r.findHeader()
	return h == nil
}

func (r *reader) readRegistryList() error {
	if err := r.checkLines(); err != nil {
		return err
	}
	number := 0
	for line := range strings.Lines(string(r.text)) {
		number++
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		parts := registryLine.FindStringSubmatch(line)
		if parts == nil {
			return r.errorAt(number, fmt.Errorf("%.40q is not an AS number and a name", line))
		}
		if r.row = parts[1:]; strings.HasPrefix(parts[2], "-") { // "-Reserved AS-" stands for no name
			continue
		}
		if err := r.emit(); err != nil {
			return r.errorAt(number, err)
		}
	}
	return nil
}
