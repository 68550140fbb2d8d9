package config

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/internal/docpage"
	"github.com/weirflow/weir/schemas"
)

var update = flag.Bool("update", false, "rewrite the list of keys in docs/reference/configuration.md")

func TestManualListsEveryKey(t *testing.T) {
	docpage.Page{
		Path: "../../../docs/reference/configuration.md", Command: "go test ./pipelines/internal/config -update",
	}.Check(t, reference(t), *update)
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
	b.WriteString(docpage.Row(docpage.Code(s.key), docpage.Code(value), change, s.doc))
	if list := s.value.Type(); list.Kind() == reflect.Slice && isSection(list.Elem()) {
		for _, item := range settingsOf(s.key+"[]", reflect.Zero(list.Elem())) {
			writeRows(t, b, item, "", "")
		}
	}
}

func TestEnrichmentDocExamplesLoad(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/enrichment.md")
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

type describedPorts struct{ knowledge *enrich.Knowledge }

func (d describedPorts) Knowledge() *enrich.Knowledge { return d.knowledge }
func (describedPorts) Seen(schemas.ExporterID, bool)  {}

// classified returns what a classifier makes of an interface with a description.
func classified(classifier *enrich.Classifier, description string) *schemas.Interface {
	ports := []*enrich.Inventory{{Interfaces: map[uint32]schemas.Interface{1: {Name: "et-1", Description: description}}}}
	flows := []schemas.Flow{{Exporter: netip.MustParseAddr("192.0.2.1"), InIf: 1}}
	enrich.NewEnricher(describedPorts{&enrich.Knowledge{Classifier: classifier, Inventories: func(schemas.ExporterID) []*enrich.Inventory { return ports }}}).Before(flows)
	return flows[0].InInterface
}

func TestEnrichmentDocFirstClassifierMarksOnlyCoreLinksInternal(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/enrichment.md")
	if err != nil {
		t.Fatal(err)
	}
	example, _, _ := strings.Cut(strings.Split(string(page), "```yaml\n")[1], "```")
	classifier, err := mustLoad(t, example).Enrich.Classifiers.Compile()
	if err != nil {
		t.Fatal(err)
	}
	for description, want := range map[string]string{"Transit: Cogent": "external", "Customer: acme": "external", "Core: edge2": "internal", "acme, ticket 7": ""} {
		if got := classified(classifier, description).Boundary; got != want {
			t.Errorf("%q has the boundary %q, want %q", description, got, want)
		}
	}
}
