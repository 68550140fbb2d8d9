package config

import (
	"strings"
	"testing"
)

func TestResponseSettingsAreChecked(t *testing.T) {
	for sets, want := range map[string]string{
		"detect.mitigation.mode=automatic":                                                "needs collect.allow",
		"detect.mitigation.mode=approve|collect.allow=0.0.0.0/0":                          "needs collect.allow",
		"detect.mitigation.mode=Approve|collect.allow=192.0.2.0/24":                       "",
		"detect.mitigation.duration=0s":                                                   "every rule expires",
		"detect.mitigation.blackhole.communities=[70000:666]":                             "needs a large one",
		"detect.mitigation.blackhole.communities=[65000:666, NO_EXPORT, 70000:0:666]":     "",
		"detect.mitigation.peers=[{address: '2001:db8::1'}, {address: 192.0.2.1:1179}]":   "",
		"detect.mitigation.peers=[{address: 192.0.2.1}, {address: '192.0.2.1:179'}]":      "listed twice",
		"detect.webhooks=[{url: example.net/SECRET}]":                                     "must be an http or https URL",
		"detect.alerts=[{name: a, above: 90%}]":                                           "needs compare",
		"detect.alerts=[{name: a, above: 90%, unit: in_percent}, {name: b, below: 1.5G}]": "",
		"detect.alerts=[{name: a, below: 0.5, compare: day}]":                             "such as 50%",
	} {
		_, err := Source{Sets: strings.Split(sets, "|")}.Load()
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET")) {
			t.Errorf("%s: got %v, want %q", sets, err, want)
		}
	}
}

func TestResponseSettingsCannotBePushedOrReloaded(t *testing.T) {
	for _, s := range Default().settings() {
		acts := strings.HasPrefix(s.key, "detect.mitigation.") || s.key == "detect.command" || s.key == "detect.webhooks" || s.key == "collect.allow"
		if acts && (within(s.key, pushable) || within(s.key, reloadable)) {
			t.Errorf("%s can change without a restart", s.key)
		}
	}
	if err := NewLive(Source{}, Default()).SetPushed(map[string]string{"detect.command": "[/bin/true]"}); err == nil {
		t.Error("a command was pushed")
	}
}

func FuzzResponseValues(f *testing.F) {
	f.Add("65000:666")
	f.Add("90.5%")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = new(Community).UnmarshalText([]byte(text)), new(BGPAddress).UnmarshalText([]byte(text))
		var l, again Level
		if l.UnmarshalText([]byte(text)) == nil {
			if written, _ := l.MarshalText(); again.UnmarshalText(written) != nil || again != l {
				t.Errorf("%q is %+v, and reads back as %+v", text, l, again)
			}
		}
	})
}
