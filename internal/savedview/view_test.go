package savedview

import (
	"net/url"
	"strings"
	"testing"
)

func TestCleanURLKeepsEveryParameterAndNoHost(t *testing.T) {
	for text, want := range map[string]string{
		"https://weir.example.net/flows/explore?by=dst_as&novel=1%2B1": "./explore?by=dst_as&novel=1%2B1",
		" ./explore?chart=flows&page=abc ":                             "./explore?chart=flows",
		"filter=src_addr in 10.0.0.0/8 or in_vrf_name like #?":         "./explore?filter=src_addr+in+10.0.0.0%2F8+or+in_vrf_name+like+%23%3F",
		"http://127.0.0.1:8080/?from=1h":                               "./?from=1h",
		"//other.example/peering":                                      "./peering",
		"javascript:alert(1)":                                          `the console has no page "javascript:alert(1)"`,
		"explor?by=dst_as":                                             `the console has no page "explor"`,
		"explore?filter=in_if_name like et%":                           "invalid URL escape",
		"":                                                             "it is required",
	} {
		got, err := cleanURL(text, "")
		if err != nil && strings.HasPrefix(err.Error(), want) {
			continue
		}
		if got != want {
			t.Errorf("%q gives %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestCleanRefusesWhatPassesALimit(t *testing.T) {
	panels := func(n int, url string) (all []Panel) {
		for range n {
			all = append(all, Panel{"p", url})
		}
		return all
	}
	longest := "filter=" + url.QueryEscape(strings.Repeat("=", 16384))
	for want, c := range map[string]Content{
		"":                       {KindView, strings.Repeat("é", maxNameLength), longest, nil},
		"at most 100 characters": {KindView, strings.Repeat("é", maxNameLength+1), "explore", nil},
		"one line":               {KindView, "a\nb", "explore", nil},
		"only a dashboard":       {KindView, "a", "explore", panels(1, "explore")},
		"at most 20 panels":      {KindDashboard, "a", "", panels(maxPanels+1, "explore")},
		"of the page explore":    {KindDashboard, "a", "", panels(1, "billing")},
		"the limit is 65536":     {KindDashboard, "a", "", panels(2, longest)},
	} {
		if _, err := c.Clean(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzCleanURL(f *testing.F) {
	f.Add("https://weir.example.net/explore?by=dst_as&filter=proto+%3D+tcp")
	f.Fuzz(func(t *testing.T, text string) {
		clean, err := cleanURL(text, "")
		if err != nil {
			return
		}
		if u, err := url.Parse(clean); err != nil || u.Scheme != "" || u.Host != "" || strings.Count(u.Path, "/") != 1 {
			t.Errorf("%q leaves the console: %v", clean, err)
		}
		if again, err := cleanURL(clean, ""); again != clean {
			t.Errorf("%q becomes %q, %v", clean, again, err)
		}
	})
}
