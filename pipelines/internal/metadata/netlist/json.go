package netlist

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// readJSON takes a list of rows, rows one after another, an object that holds
// lists of rows, or an object with a field for each row.
func (r *reader) readJSON() error {
	r.window.text, r.line = r.text, 1
	d := json.NewDecoder(&r.window)
	d.UseNumber()
	for r.peek(d) != 0 {
		start := d.InputOffset()
		var err error
		switch r.peek(d) {
		case '[':
			start, err = r.readList(d)
		case '{':
			start, err = r.readObject(d)
		default:
			err = errors.New("expected a list or an object")
		}
		if err != nil {
			return r.jsonError(start, err)
		}
	}
	return nil
}

const betweenValues = " \t\r\n,:"

// peek returns the first byte of the next value, or 0 at the end. It lets the
// decoder read as far as a row that starts there may reach.
func (r *reader) peek(d *json.Decoder) byte {
	if rest := bytes.TrimLeft(r.text[d.InputOffset():], betweenValues); len(rest) > 0 {
		start := len(r.text) - len(rest)
		r.line, r.counted, r.window.end = r.line+bytes.Count(r.text[r.counted:start], []byte("\n")), start, start+maxRow
		return rest[0]
	}
	return 0
}

// jsonError places an error at the value that follows an offset.
func (r *reader) jsonError(offset int64, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the JSON is cut off")
	}
	before := r.text[:len(r.text)-len(bytes.TrimLeft(r.text[offset:], betweenValues))]
	return r.errorAt(1+bytes.Count(before, []byte("\n")), err)
}

// readList reads a list of rows. With an error, it returns the offset at fault.
func (r *reader) readList(d *json.Decoder) (at int64, err error) {
	for _, err = d.Token(); err == nil && d.More(); {
		at = d.InputOffset()
		err = r.readItem(d, "")
	}
	if err != nil {
		return at, err
	}
	at = d.InputOffset()
	_, err = d.Token()
	return at, err
}

// listName matches a field that holds rows. There may be several, such as
// prefixes and ipv6_prefixes.
var listName = regexp.MustCompile(`^(results|data|items)$|networks|prefixes`)

// readObject reads an object that is a row, or one that holds rows.
func (r *reader) readObject(d *json.Decoder) (at int64, err error) {
	var ownSize int64
	start, own, holdsRows := d.InputOffset(), map[string]any{}, false
	for _, err = d.Token(); err == nil && d.More(); {
		at = d.InputOffset()
		var token json.Token
		if token, err = d.Token(); err != nil {
			break
		}
		name, _ := token.(string)
		switch kind := r.peek(d); {
		case kind == '[' && cmp.Or(r.lists, listName).MatchString(fold(name)):
			holdsRows = true
			at, err = r.readList(d)
		case kind == '{' && strings.ContainsAny(name, "0123456789:"): // a prefix or an AS number
			holdsRows = true
			err = r.readItem(d, name)
		default:
			var value any
			err = d.Decode(&value)
			own[name] = value
			if ownSize += d.InputOffset() - at; ownSize > maxRow {
				err = errRowTooLong
			}
		}
	}
	if err != nil {
		return at, err
	}
	at = d.InputOffset()
	if _, err = d.Token(); err != nil {
		return at, err
	}
	if holdsRows {
		r.next, _ = own["next"].(string)
		return 0, nil
	}
	return start, r.readRowObject(own, "")
}

func (r *reader) readItem(d *json.Decoder, key string) error {
	switch r.peek(d) {
	case '{':
	case ']':
		return errors.New("JSON allows no comma after the last item")
	default:
		return fmt.Errorf("expected an object with %q", r.columns[0][0])
	}
	var fields map[string]any
	if err := d.Decode(&fields); err != nil {
		return err
	}
	return r.readRowObject(fields, key)
}

// readRowObject reads one object. A key stands for its first column.
func (r *reader) readRowObject(fields map[string]any, key string) error {
	if r.split == nil {
		return r.readFields(fields, key)
	}
	rows, err := r.split(fields)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = r.readFields(rows[i], key)
	}
	return err
}

func fieldNames(fields map[string]any) (names, folded []string) {
	names, folded = slices.Sorted(maps.Keys(fields)), make([]string, len(fields))
	for i, name := range names {
		folded[i] = fold(name)
	}
	return names, folded
}

func (r *reader) readFields(fields map[string]any, key string) error {
	names, folded := fieldNames(fields)
	for i, column := range r.columns {
		r.row[i] = ""
		if at := column.find(folded); at >= 0 {
			var ok bool
			if r.row[i], ok = cellText(fields[names[at]], column); !ok && column[0] != "status" { // one that is only a link says nothing
				return fmt.Errorf("%q must be text or a number", names[at])
			}
		}
	}
	if key != "" {
		r.row[0] = key
	}
	if r.row[0] == "" && len(fields) > 0 {
		return fmt.Errorf("the %s is missing", r.columns[0][0])
	}
	return r.emit()
}

// cellText reads a value. NetBox gives a role, site or tenant as an object with a
// name, a status as one with a value, and a device's address as one with an address.
func cellText(value any, column column) (string, bool) {
	switch v := value.(type) {
	case nil:
		return "", true
	case string:
		return strings.TrimSpace(v), true
	case json.Number:
		return v.String(), true
	case map[string]any:
		if column[0] == "vrf" {
			return vrfText(v)
		}
		for _, field := range []string{column[0], "name", "value", "address"} {
			if inner, ok := v[field]; ok {
				return cellText(inner, column)
			}
		}
	}
	return "", false
}
