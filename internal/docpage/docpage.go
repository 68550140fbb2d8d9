// Package docpage lets a test keep the generated part of a page of the manual current.
package docpage

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// Page is a Markdown file that is written by hand down to a marker line, and generated after it.
type Page struct {
	Path    string
	Command string // regenerates it; the marker quotes it
}

// Check fails the test unless the page ends with the generated text. With update, it rewrites the page instead.
func (p Page) Check(t testing.TB, generated string, update bool) {
	t.Helper()
	page, err := os.ReadFile(p.Path)
	if err != nil {
		t.Fatal(err)
	}
	marker := fmt.Sprintf("<!-- Generated from here on, by: %s -->\n", p.Command)
	introduction, rest, found := strings.Cut(string(page), marker)
	switch {
	case !found:
		t.Fatalf("%s lacks the line %s", p.Path, marker)
	case update:
		if err := os.WriteFile(p.Path, []byte(introduction+marker+generated), 0o600); err != nil {
			t.Fatal(err)
		}
	case rest != generated:
		t.Errorf("%s is out of date; run: %s", p.Path, p.Command)
	}
}

// Row returns a line of a table.
func Row(cells ...string) string {
	escape := strings.NewReplacer("|", `\|`, "\n", " ")
	var b strings.Builder
	for _, cell := range cells {
		b.WriteString("| " + escape.Replace(cell) + " ")
	}
	return b.String() + "|\n"
}

// Header returns the first lines of a table, after an empty one.
func Header(titles ...string) string {
	return "\n" + Row(titles...) + strings.Repeat("|---", len(titles)) + "|\n"
}

// Code returns text as inline code, unless it is empty.
func Code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}
