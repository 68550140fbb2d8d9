package config

import (
	"slices"
	"strings"
	"testing"
)

func TestUpstreamsHasNoEdgeOfACore(t *testing.T) {
	for _, tc := range []struct{ own, imports, exports, to, want string }{
		{"ams", "weir.resend", "weir.flows", "hq backup", "hq backup"},
		{"hub", "", "", "hq", "hq"},
		{"backup", "weir.flows", "weir.resend", "core ams", "core"},
		{"core", "weir.flows", "weir.resend", "ams fra", ""},
		{"hq", "weir.flows", "weir.flows weir.resend", "ams", ""},
		{"hq", "", "weir.resend", "ams", ""},
	} {
		r := Relay{Import: strings.Fields(tc.imports), Export: strings.Fields(tc.exports), ExportTo: strings.Fields(tc.to)}
		if got := r.Upstreams(tc.own); !slices.Equal(got, strings.Fields(tc.want)) {
			t.Errorf("%+v: %q", tc, got)
		}
	}
}
