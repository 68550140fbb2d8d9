package config

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the list of keys in docs/configuration.md")

const (
	referencePath = "../../../docs/configuration.md"
	referenceMark = "<!-- Generated from here on, by: go test ./pipelines/internal/config -update -->\n"
)

func TestManualListsEveryKey(t *testing.T) {
	page, err := os.ReadFile(referencePath)
	if err != nil {
		t.Fatal(err)
	}
	introduction, listed, _ := strings.Cut(string(page), referenceMark)
	switch want := reference(t); {
	case *update:
		if err := os.WriteFile(referencePath, []byte(introduction+referenceMark+want), 0o644); err != nil {
			t.Fatal(err)
		}
	case listed != want:
		t.Error("docs/configuration.md is out of date; run: go test ./pipelines/internal/config -update")
	}
}

func TestLiveKeysExist(t *testing.T) {
	for _, listed := range append(reloadable, pushable...) {
		found := false
		for _, s := range Default().settings() {
			found = found || within(s.key, []string{listed})
		}
		if !found || !within(listed, reloadable) {
			t.Errorf("%s is not a key that can be reloaded", listed)
		}
	}
}

func reference(t *testing.T) string {
	var b strings.Builder
	heading := ""
	for _, s := range Default().settings() {
		section, _, nested := strings.Cut(s.key, ".")
		if !nested {
			section = "Top level"
		}
		if section != heading {
			heading = section
			fmt.Fprintf(&b, "\n### %s\n\n| key | default | change | meaning |\n|---|---|---|---|\n", heading)
		}
		change := "restart"
		if within(s.key, pushable) {
			change = "reload, push"
		} else if within(s.key, reloadable) {
			change = "reload"
		}
		writeRows(t, &b, s, s.text(), change)
	}
	return b.String()
}

// writeRows describes a setting and, if it is a list of sections, their keys.
func writeRows(t *testing.T, b *strings.Builder, s setting, value, change string) {
	if s.doc == "" {
		t.Errorf("%s has no doc tag", s.key)
	}
	if value != "" {
		value = "`" + value + "`"
	}
	fmt.Fprintf(b, "| `%s` | %s | %s | %s |\n", s.key, value, change, strings.ReplaceAll(s.doc, "|", `\|`))
	if list := s.value.Type(); list.Kind() == reflect.Slice && isSection(list.Elem()) {
		for _, item := range settingsOf(s.key+"[]", reflect.Zero(list.Elem())) {
			writeRows(t, b, item, "", "")
		}
	}
}

func TestEnrichmentDocExamplesLoad(t *testing.T) {
	page, err := os.ReadFile("../../../docs/enrichment.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(page), "```yaml\n")[1:]
	if len(blocks) == 0 {
		t.Fatal("the page has no example")
	}
	for _, block := range blocks {
		example, _, _ := strings.Cut(block, "```")
		mustLoad(t, example)
	}
}
