package formats

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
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
	schema = strings.ReplaceAll(schema, "cityHash64(", "(")                                               // so do the rollups, by the same columns
	return regexp.MustCompile(` ENGINE = .*`).ReplaceAllStringFunc(schema, func(engine string) string {
		words := strings.FieldsFunc(engine, func(r rune) bool { return strings.ContainsRune(" ,()", r) })
		slices.Sort(words)
		return " " + strings.Join(words, " ")
	})
}

// TestStoredFormatsAllOpen starts both sites again, and they finish their work.
func TestStoredFormatsAllOpen(t *testing.T) {
	eachRelease(t, func(t *testing.T, release string, core, ams site) {
		ams.start("up", "--stages", "collect,relay")
		secret, noSecret := os.ReadFile(filepath.Join(core.DataDir, "secret"))
		if release != first {
			must(t, noSecret)
			ams.awaitCopyOfThings() // before its master can send it again
		}
		up := core.start("up")

		// Flows 1 to 3 were stored. The others need templates, rates and held data from
		// weir.state, a route from weir.rib (AS 64501) or weir.bmp (AS 64502), and names
		// from weir.metadata and weir.networks.
		core.Await(`SELECT dst_port, site, sampling_rate, dst_as, src_net_name, dst_net_name FROM flows`+numbered+" AND dst_port > 3 ORDER BY ALL",
			"4\tcore\t100\t64501\tfrom-http\tfrom-store\n"+
				"5\tcore\t100\t64501\tfrom-http\tfrom-store\n"+
				"6\tcore\t100\t64502\tfrom-http\tfrom-store\n"+
				"7\tams\t100\t64501\tfrom-http\tfrom-store")
		core.Await("SELECT exporter_name, in_if_name FROM flows"+numbered+" AND dst_port = 4", "from-snmp\tlo")

		// The commits keep the worker from storing flow 3 again, and the relay from
		// importing 2 and 7 again. A new flow follows all that ams could repeat.
		newExporter(t, ams, router).flow(8, "203.0.113.9")
		core.Await("SELECT arraySort(groupArray(dst_port)) = range(1, 9) FROM flows"+numbered, "1")
		up.AwaitMetric(2, "weir_relay_imported_records_total") // its templates, and itself
		if up.Metric("weir_worker_uncertain_inserts_total") == 0 {
			t.Error("the worker did not see that flow 3 was declared")
		}
		for _, rollup := range []string{"flows_1m", "flows_5m", "flows_1h"} {
			core.Await("SELECT sum(bytes) FROM "+rollup+numbered, "800000")
		}
		core.Await("SELECT prefix, as_path[-1] FROM routes WHERE action = 'announce' ORDER BY time", "203.0.113.0/25\t64501\n203.0.113.128/25\t64502")

		for kind, want := range things {
			if got := core.run("store", "get", "things", kind); got != want {
				t.Errorf("the store's %s is %s, want %s", kind, got, want)
			}
		}
		awaitText(t, func() string { return core.run("config", "push", "--show") }, "from-registry")
		awaitText(t, func() string { return core.run("nodes") }, "banned")
		core.run("overlay", "certs", "--dir", core.path("certs"), "fra")

		if release != first {
			core.awaitRow(row{"engine": "kafka", "password": strings.TrimSpace(string(secret))}, "credentials")
			// The file of VRPs is gone, so only weir.rpki has them.
			core.Await("SELECT dst_rpki FROM flows"+numbered+" AND dst_port IN (5, 6) ORDER BY dst_port", "valid\ninvalid")
			findAttacks(t, core)
			findBillAndCounters(core)
			awaitText(t, func() string { return core.run("config", "history", "1") }, "from-history")
		}
		// The folder's owner is an admin, also where its secret is new.
		core.run("config", "rollback")

		core.run("migrate", "--set", "clickhouse.database=fresh")
		if migrated, fresh := core.schema("weir"), core.schema("fresh"); withKeysSorted(migrated) != withKeysSorted(fresh) {
			t.Errorf("the schema needs a migration. It is\n%s\nand a new database gets\n%s", migrated, fresh)
		}
		if unread := regexp.MustCompile(`.*(this release reads|pass(ed|ing) over|newer release|cannot read the).*`).FindAllString(up.Log(), -1); unread != nil {
			t.Errorf("something could not be read: %q", unread)
		}
	})
}

// awaitCopyOfThings reads weir.clone.things, since the command is given no way to the master.
func (s site) awaitCopyOfThings() {
	s.t.Helper()
	nowhere := "overlay.peers=" + weirtest.FreeAddress(s.t)
	s.awaitRow(row{"key": "text"}, "store", "keys", "things", "--timeout", "1s", "--set", nowhere)
}

func findBillAndCounters(core site) {
	core.awaitRow(row{"state": "closed", "billed_bps": 50e6, "amount": 25.0, "samples": 2.0}, inPast("bill", "acme")...)
	core.awaitRow(row{"in_bps": 50e6, "out_bps": 50e6, "source": "flows"}, inPast("bill", "acme", "--samples")...)
	core.awaitRow(row{"state": "seen", "datagrams": 10.0, "flows": 10.0}, inPast("coverage", billedRouter)...)
	core.refuses("was already imported", "import", "--keep-time", core.path(billedCapture))

	// One router's counters were in ClickHouse, and the other's polls waited in weir.flows.
	core.awaitRow(row{"exporter": billedRouter, "if_name": "et-1", "source": "sflow", "avg_bps": 50.9e6}, inPast("interfaces")...)
	core.awaitRow(row{"exporter": polledRouter, "if_name": "et-1", "source": "snmp", "avg_bps": 10.18e6}, inPast("interfaces")...)
}

func findAttacks(t *testing.T, core site) {
	// A detector that had lost its position would find the earlier flood first, and the stored attack a second time.
	list := core.awaitRow(row{"target": missed, "late": true, "state": "ended"}, "attacks")
	if strings.Contains(list, passed) || strings.Count(list, attacked) != 1 {
		t.Errorf("the detector did not go on from its position:\n%s", list)
	}
	core.awaitRow(row{"target": attacked, "kind": "udp_amplification", "late": false, "state": "ended"}, "attacks")
	core.awaitRow(row{"target": blocked, "state": "active", "method": "flowspec", "reason": "from-request"}, "attacks", "rules")
	core.awaitRow(row{"action": "block", "refused": false, "reason": "from-request"}, "attacks", "log")

	// A request counts for only seconds, so the frozen one is sent again as a new one.
	kafka := core.broker()
	weirtest.Eventually(t, func() error {
		kafka.repeat(schemas.TopicRequests, func(r *kgo.Record) {
			var request map[string]any
			must(t, json.Unmarshal(r.Value, &request))
			value := request["value"].(map[string]any)
			value["id"], value["time"] = rand.Text(), time.Now()
			r.Value, _ = json.Marshal(request) // it was JSON before
		})
		if strings.Count(core.run("attacks", "log"), "from-request") < 2 {
			return errors.New("the detector does not carry out the frozen request")
		}
		return nil
	})
}
