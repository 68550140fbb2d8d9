package formats

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

func awaitText(t *testing.T, text func() string, want string) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if got := text(); !strings.Contains(got, want) {
			return fmt.Errorf("no %q in:\n%.4000s", want, got)
		}
		return nil
	})
}

// withKeysSorted hides the order of each table's keys and settings, since a migration adds new ones last.
func withKeysSorted(schema string) string {
	schema = regexp.MustCompile(`intDiv\(kafka_offset, .*src_addr\) TTL`).ReplaceAllString(schema, "TTL") // flows keeps the order that it was made with
	return regexp.MustCompile(` ENGINE = .*`).ReplaceAllStringFunc(schema, func(engine string) string {
		words := strings.FieldsFunc(engine, func(r rune) bool { return strings.ContainsRune(" ,()", r) })
		slices.Sort(words)
		return " " + strings.Join(words, " ")
	})
}

// TestStoredFormatsAllOpen starts both sites again, and they finish their work.
func TestStoredFormatsAllOpen(t *testing.T) {
	eachRelease(t, func(t *testing.T, core, ams site) {
		up := core.start("up")
		ams.start("up", "--stages", "collect,relay")

		// Flows 1 to 3 were stored. The others need templates, rates and held data from
		// weir.state, a route from weir.rib (AS 64501) or weir.bmp (AS 64502), and names
		// from weir.metadata and weir.networks.
		core.Await(`SELECT dst_port, site, sampling_rate, dst_as, src_net_name, dst_net_name FROM flows WHERE dst_port > 3 ORDER BY ALL`,
			"4\tcore\t100\t64501\tfrom-http\tfrom-store\n"+
				"5\tcore\t100\t64501\tfrom-http\tfrom-store\n"+
				"6\tcore\t100\t64502\tfrom-http\tfrom-store\n"+
				"7\tams\t100\t64501\tfrom-http\tfrom-store")
		core.Await("SELECT exporter_name, in_if_name FROM flows WHERE dst_port = 4", "from-snmp\tlo")

		// The commits keep the worker from storing flow 3 again, and the relay from
		// importing 2 and 7 again. A new flow follows all that ams could repeat.
		newExporter(t, ams, router).flow(8, "203.0.113.9")
		core.Await("SELECT arraySort(groupArray(dst_port)) = range(1, 9) FROM flows", "1")
		up.AwaitMetric(2, "weir_relay_imported_records_total") // its templates, and itself
		if up.Metric("weir_worker_uncertain_inserts_total") == 0 {
			t.Error("the worker did not see that flow 3 was declared")
		}
		for _, rollup := range []string{"flows_1m", "flows_5m", "flows_1h"} {
			core.Await("SELECT sum(bytes) FROM "+rollup, "800000")
		}
		core.Await("SELECT prefix, as_path[-1] FROM routes WHERE action = 'announce' ORDER BY time", "203.0.113.0/25\t64501\n203.0.113.128/25\t64502")

		for kind, want := range things {
			if got := core.run("store", "get", "things", kind); got != want {
				t.Errorf("the store's %s is %s, want %s", kind, got, want)
			}
		}
		awaitText(t, func() string { return core.run("config", "push", "--show") }, "from-registry")
		awaitText(t, func() string { return core.run("nodes") }, "banned")
		core.run("overlay", "certs", "--dir", filepath.Join(filepath.Dir(core.file), "certs"), "fra")

		core.run("migrate", "--set", "clickhouse.database=fresh")
		if migrated, fresh := core.schema("weir"), core.schema("fresh"); withKeysSorted(migrated) != withKeysSorted(fresh) {
			t.Errorf("the schema needs a migration. It is\n%s\nand a new database gets\n%s", migrated, fresh)
		}
		if unread := regexp.MustCompile(`.*(this release reads|pass(ed|ing) over).*`).FindAllString(up.Log(), -1); unread != nil {
			t.Errorf("something could not be read: %q", unread)
		}
	})
}
