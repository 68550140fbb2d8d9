package clickhouse_test

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

func TestCounterSamplesAndCoverageReadEachSampleOnce(t *testing.T) {
	store, now := clickhousetest.Open(t), time.Now()
	at := now.Add(-3 * time.Hour).Truncate(time.Hour).Unix()
	insert := func(format string, args ...any) { clickhousetest.Query(t, store, fmt.Sprintf(format, args...)) }
	for _, row := range []string{"7, 'snmp', 300, 1203, 3000", "7, 'snmp', 60, 243, 600", "7, 'sflow', 300, 1201, 3001", "8, 'snmp', 300, 1203, 5"} {
		insert("INSERT INTO interface_counters (time, site, exporter, if_index, source, seconds, version, in_octets) SELECT %d, 'a', '::ffff:192.0.2.1', %s", at, row)
	}
	// Six samples with no flows. In the third it loses datagrams, and in the fifth a port is busy.
	insert("INSERT INTO exporter_health (time, site, exporter, datagrams, missed) SELECT %d + 300 * number, 'a', '::ffff:192.0.2.1', 5, number = 2 FROM numbers(6)", at)
	insert("INSERT INTO interface_counters (time, site, exporter, if_index, source, in_packets) SELECT %d, 'a', '::ffff:192.0.2.1', 9, 'snmp', 1000000", at+1200)

	engine, p := &query.Engine{Database: store, Columns: store.Columns(), Oldest: store.Oldest}, query.Period{From: at, To: at + 3600}
	id, got := query.InterfaceID{Site: "a", Exporter: "::ffff:192.0.2.1", Index: 7}, map[query.InterfaceID]string{}
	must(t, engine.CounterSamples(t.Context(), p, []query.InterfaceID{id}, now, func(id query.InterfaceID, s []query.CounterSample) { got[id] = fmt.Sprint(s) }))
	if want := fmt.Sprintf("[{%d 300 3000 0}]", at); len(got) != 1 || got[id] != want {
		t.Errorf("samples are %v, want %s", got, want)
	}
	coverage, err := engine.Coverage(t.Context(), p, now)
	must(t, err)
	if want := []query.Period{{From: at + 300, To: at + 600}, {From: at + 900, To: at + 1200}}; !reflect.DeepEqual(coverage[id.Exporter], want) {
		t.Errorf("coverage is %v, want %v", coverage, want)
	}
	_, err = engine.SamplingRates(t.Context(), p, now)
	must(t, err)
}
