package up

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

// TestRecipes runs the SQL of docs/querying.md on known rows.
func TestRecipes(t *testing.T) {
	site := weirtest.NewSite(t)
	site.Start("engine", "kafka")
	site.Start("engine", "clickhouse")
	site.Run("migrate")
	// One flow of 3000 bytes, sampled 1 in 10. Then a month at 2000 bit/s, with peaks in 4% of the samples.
	site.Run("query", `INSERT INTO flows (time, exporter, bytes, packets, sampling_rate, sampling_source, route_source, proto, src_addr, dst_addr,
			src_port, dst_port, src_as, dst_as, dst_as_path, dst_prefix_len, in_if_boundary, in_if_connectivity, in_if_provider,
			out_if, out_if_boundary, out_if_connectivity, out_if_provider)
		SELECT now64() - toIntervalMinute(5 * number), toIPv6('192.0.2.1'), 3000, 30, 10, 'record', 'router', 17, toIPv6('198.51.100.7'), toIPv6('203.0.113.9'),
			53, 443, 64999, 64511, [174, 64511], 24, 'external', 'customer', 'acme', 2, 'external', 'transit', 'Cogent'
		FROM numbers(1)`)
	site.Run("query", `INSERT INTO flows_5m (time, out_if_boundary, out_if_provider, bytes, packets, flows)
		SELECT toDateTime(toStartOfMonth(now())) + 300 * number, 'external', 'Lumen', if(number % 25 = 24, 9e9, 75000), 1, 1
		FROM numbers(intDiv(now() - toDateTime(toStartOfMonth(now())), 300) + 1)`)
	site.Run("query", `INSERT INTO routes (time, prefix, action, peer_addr, as_path)
		SELECT now64(), '203.0.113.0/24', 'announce', toIPv6('192.0.2.9'), [174, 64511]`)
	want := []string{
		"64999\t203.0.113.0/24\t800",
		"64511\t30000\t30000",
		"64511\t30000",
		"Lumen\t2000",
		"203.0.113.9\t17\t53\t1\t1",
		"announce\t192.0.2.9\t",
		"customer\tacme\t30000",
		"acme\t198.51.100.7\t300",
		"198.51.100.7\t203.0.113.9\t443\t0\t",
		"192.0.2.1\trecord\t10\t1\t",
	}
	page, err := os.ReadFile(filepath.Join(weirtest.Root(), "docs", "querying.md"))
	if err != nil {
		t.Fatal(err)
	}
	recipes := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(recipes) != len(want) {
		t.Fatalf("the page has %d recipes, and the test knows %d", len(recipes), len(want))
	}
	for i, recipe := range recipes {
		if got := site.Query(recipe[1]); !strings.Contains("\n"+got, "\n"+want[i]) {
			t.Errorf("%s\ngives %q, want a row that starts with %q", recipe[1], got, want[i])
		}
	}
}
