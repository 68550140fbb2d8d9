package config

import (
	"strings"
	"testing"
)

func TestDeclaredViewsAreChecked(t *testing.T) {
	for set, want := range map[string]string{
		`views=[{name: a, url: "explore?by=dst_as"}, {name: a, url: peering, tenants: [ACME]}]`:                                        "",
		`views=[{name: a, url: explore, tenants: [acme]}, {name: A, url: explore, tenants: ["*"]}]`:                                    `console.views[1].name: "A" is used twice`,
		`views=[{name: a, url: explore, tenants: [acne]}]`:                                                                             `"acne" is not in console.tenants`,
		`views=[{name: a, url: "explore?by=dst_ass"}]`:                                                                                 "did you mean dst_as",
		`views=[{name: a, url: "explore?by=src_addr/24&rank=p95&chart=grid"}, {name: b, url: "moved?by=as"}, {name: c, url: by=none}]`: "",
		`dashboards=[{name: a, panels: [{title: b, url: "by=dst_as&rank=peak"}]}]`:                                                     `rank: "peak" is not one of`,
		`views=[{name: a}]`:      "console.views[0].url: it is required",
		`dashboards=[{name: a}]`: "console.dashboards[0].panels: give at least one",
		`dashboards=[{name: a, from: soon, panels: [{title: b, url: explore}]}]`: "console.dashboards[0].from",
		`dashboards=[{name: a, panels: [{title: b, url: "filter=prot = tcp"}]}]`: `console.dashboards[0]: the filter "prot = tcp" is wrong`,
		`dashboards=[{name: a, panels: [{url: explore}]}]`:                       "the title of panel 1: it is required",
	} {
		_, err := Source{Sets: []string{`console.tenants=[{name: acme, tokens: [t], filter: "in_if = 1"}]`, "console." + set}}.Load()
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", set, err, want)
		}
	}
}
