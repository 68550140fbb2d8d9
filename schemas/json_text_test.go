package schemas

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
)

func TestJSONEscapesControlCharacters(t *testing.T) {
	const controls = "\x1b\x7f\u009b\u202e"
	const description = `"Zürich" ` + controls
	columns, err := FlowColumns(nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	line := columns.AppendJSON(nil, &Flow{InInterface: &Interface{Description: description}})
	var row map[string]any
	if err := json.Unmarshal(line, &row); err != nil || row["in_if_description"] != description || strings.ContainsAny(string(line), controls) {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestJSONNumbersOfEveryLength(t *testing.T) {
	for power := uint64(1); power <= 1e19/10; power *= 10 {
		for _, v := range []uint64{power - 1, power, 1234567890123456789 % (10 * power)} {
			if got, want := string(appendUint(nil, v)), strconv.FormatUint(v, 10); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}
