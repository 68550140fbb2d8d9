package config

import (
	"fmt"
	"regexp"
	"testing"
)

func TestStarterClassifiesUsualDescriptions(t *testing.T) {
	classifier, err := mustLoad(t, Starter).Enrich.Classifiers.Compile()
	if err != nil {
		t.Fatal(err)
	}
	for description, want := range map[string]string{
		"Transit: Cogent (AS174)":        "external transit Cogent",
		"UPSTREAM:Lumen AS3356":          "external transit Lumen",
		"transit : Deutsche Telekom [1]": "external transit Deutsche Telekom",
		"Peering: Netflix - port 2":      "external pni Netflix",
		"IX: DE-CIX, id: 7":              "external ix DE-CIX",
		"Cust: Ørsted A/S ":              "external customer Ørsted A/S",
		"Customer:":                      "external customer ",
		"Core: to edge2":                 "internal core ",
		// The first would hide the traffic that enters there, and the second is a switch pair's.
		"core-sw1 uplink": "  ",
		"peer-link":       "  ",
		"note: spare":     "  ",
	} {
		in := classified(classifier, description)
		if got := fmt.Sprint(in.Boundary, " ", in.Connectivity, " ", in.Provider); got != want {
			t.Errorf("%q gives %q, want %q", description, got, want)
		}
	}
}

func TestStarterLoadsWithItsExamplesUncommented(t *testing.T) {
	c := mustLoad(t, regexp.MustCompile(`# (allow: |- \{)`).ReplaceAllString(Starter, "$1"))
	if len(c.Collect.Allow) != 1 || len(c.Enrich.SNMP.Targets) != 1 || len(c.Enrich.Networks.Prefixes) != 2 {
		t.Errorf("got %v, %v and %v", c.Collect.Allow, c.Enrich.SNMP.Targets, c.Enrich.Networks.Prefixes)
	}
}
