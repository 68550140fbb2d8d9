//go:build suite

// Package sites tests the demo with several sites, which takes most of a minute.
package sites

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

func TestDemoWithThreeSites(t *testing.T) {
	site := weirtest.NewSite(t)
	demo := site.Start("demo", "--sites", "3")
	story := regexp.MustCompile(`(?s)fra-ams fails.*over fra > lon > ams; ams has stored [1-9].*fra-ams heals.*over fra > ams; ams has stored [1-9]`)
	weirtest.Eventually(t, func() error {
		if !story.MatchString(demo.Log()) {
			return fmt.Errorf("the demo has not printed %v", story)
		}
		return nil
	})
	site.Await("SELECT site, min(route_source = 'router') FROM flows WHERE time > now() - 10 GROUP BY site ORDER BY site", "ams\t1\nfra\t1\nlon\t1")
	// London's counter samples come through the relays, and the core polls the others.
	site.Await("SELECT DISTINCT site, source FROM interface_counters WHERE site != 'ams' AND in_octets > 0 ORDER BY site", "fra\tsnmp\nlon\tsflow")
	if status := demo.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	t.Log(demo.Log())
}
