package schemas

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestJSONTextCannotSteerATerminal(t *testing.T) {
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
