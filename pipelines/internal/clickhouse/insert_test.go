package clickhouse_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/schemas"
)

// randomize gives every field a value, or one time in five leaves it unknown.
func randomize(rng *rand.Rand, v reflect.Value) {
	if rng.IntN(5) == 0 {
		return
	}
	switch p := v.Addr().Interface().(type) {
	case *netip.Addr:
		bytes := make([]byte, 4+12*rng.IntN(2))
		for i := range bytes {
			bytes[i] = byte(1 + rng.IntN(254))
		}
		*p, _ = netip.AddrFromSlice(bytes)
	case *netip.Prefix:
	case *schemas.Timestamp:
		*p = schemas.At(time.Now().Truncate(time.Millisecond).Add(-time.Duration(rng.IntN(1e6)) * time.Millisecond))
	case *schemas.MAC:
		*p = schemas.MAC(rng.Uint64() >> 16)
	case *schemas.FlowType, *schemas.Direction, *schemas.Fragment, *schemas.SamplingSource, *schemas.RouteSource, *schemas.RPKIState:
		v.SetUint(uint64(rng.IntN(3)))
	case *string:
		*p = fmt.Sprint(`=cmd() '"\<b>é`, rng.IntN(400))
	case *bool:
		*p = true
	default:
		randomizeKind(rng, v)
	}
}

func randomizeKind(rng *rand.Rand, v reflect.Value) {
	switch {
	case v.CanUint():
		v.SetUint(rng.Uint64())
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		randomize(rng, v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 3, 3))
		for _, item := range v.Seq2() {
			randomize(rng, item)
		}
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			randomize(rng, field)
		}
	}
}

// known decodes a row of JSON without its unknown values.
func known(t *testing.T, line string) map[string]string {
	var row map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(line), &row))
	values := map[string]string{}
	for key, value := range row {
		switch text := string(value); text {
		case `""`, `[]`, `"::"`, `"1970-01-01T00:00:00Z"`:
		default:
			values[key] = text
		}
	}
	return values
}

func TestInsertStoresEveryColumnAsItsJSON(t *testing.T) {
	s := clickhousetest.Open(t, "enrich.custom_columns=[{name: n, field: 1}, {name: s, field: 2, type: text}, {name: a, field: 3, type: address}]")
	var names []string
	for _, c := range s.Columns() {
		names = append(names, c.Name)
	}
	rng, b := rand.New(rand.NewPCG(1, 2)), s.NewBatch()
	var from int64
	for _, n := range []int{700, 1, 40} { // past one-byte dictionary keys, and then in reused memory
		flows := make([]schemas.Flow, n)
		for i := range flows {
			f := &flows[i]
			randomize(rng, reflect.ValueOf(f).Elem())
			f.Time, f.KafkaPartition, f.KafkaOffset = schemas.At(time.Now().Truncate(time.Millisecond)), 3, from+int64(i)
			f.SetIPBytes(f.IPBytes)
			f.FrameBytes |= 1
			f.SrcPrefix, _ = f.SrcAddr.Prefix(rng.IntN(33))
			f.DstPrefix, _ = f.DstAddr.Prefix(rng.IntN(129))
			if f.Custom != nil {
				f.Custom[1].Bytes, f.Custom[2].Bytes = []byte(f.Site), f.NextHop.AsSlice()
			}
		}
		b.Reset()
		b.Append(flows)
		must(t, s.Insert(t.Context(), b, clickhouse.Range{Partition: 3, From: from, To: from + int64(n)}))
		var out strings.Builder
		must(t, printJSON(t, s, &out,
			fmt.Sprintf("SELECT %s FROM flows WHERE kafka_offset >= %d ORDER BY kafka_offset", strings.Join(names, ", "), from)))
		lines := strings.Split(strings.TrimSpace(out.String()), "\n")
		if len(lines) != n {
			t.Fatalf("%d rows, want %d", len(lines), n)
		}
		for i, line := range lines {
			if diff := cmp.Diff(known(t, string(s.Columns().AppendJSON(nil, &flows[i]))), known(t, line)); diff != "" {
				t.Fatalf("row %d (-flow +stored):\n%s", i, diff)
			}
		}
		from += int64(n)
	}
	expectRollupsMatch(t, s, "in_if_name")
}

func TestColumnsCanBeQueriedWithPlainLiterals(t *testing.T) {
	s := clickhousetest.Open(t)
	b := s.NewBatch()
	b.Append([]schemas.Flow{{
		Time: schemas.At(time.Now()), Exporter: netip.MustParseAddr("192.0.2.1"), Bytes: 100, Packets: 2, SamplingRate: 1000,
		DstAddr: netip.MustParseAddr("10.1.2.3"), DstPrefix: netip.MustParsePrefix("10.0.0.0/8"), RouteSource: schemas.RouteRouter,
		DstAttributes: &schemas.Attributes{ASPath: []uint32{174, 65000}, Communities: []schemas.Community{65000<<16 | 1}},
		KafkaOffset:   7,
	}})
	topic := [16]byte{1}
	must(t, s.Insert(t.Context(), b, clickhouse.Range{TopicID: topic, From: 7, To: 9}))
	expect(t, s, `SELECT dst_addr, src_prefix FROM flows WHERE dst_prefix = '10.0.0.0/8' AND has(dst_as_path, 174) AND dst_addr = '10.1.2.3'
		AND has(dst_communities, '65000:1') AND exporter = '192.0.2.1' AND route_source = 'router'`, "10.1.2.3\t")
	expect(t, s, "SELECT bytes, packets, flows FROM flows_5m", "100000\t2000\t1")
	for id, want := range map[[16]byte]int64{topic: 7, {2}: -1} {
		if got := highestOffset(t, s, id, 0); got != want {
			t.Errorf("highest offset of topic %x = %d; want %d", id, got, want)
		}
	}
}

func TestInsertLeavesDisabledColumnsEmpty(t *testing.T) {
	s := clickhousetest.Open(t, "enrich.disabled_columns=dst_addr,src_port")
	b := s.NewBatch()
	b.Append([]schemas.Flow{{
		Time: schemas.At(time.Now()), SrcPort: 443, DstPort: 80,
		DstAddr: netip.MustParseAddr("10.1.2.3"), DstPrefix: netip.MustParsePrefix("10.0.0.0/8"),
	}})
	must(t, s.Insert(t.Context(), b, clickhouse.Range{To: 1}))
	expect(t, s, "SELECT src_port, dst_port, dst_addr, dst_prefix FROM flows", "0\t80\t10.0.0.0\t10.0.0.0/8")
}

func TestInsertStoresRoutesOnce(t *testing.T) {
	s := clickhousetest.Open(t)
	b, router := s.NewRouteBatch(), schemas.RouterID{Site: "ams", Addr: netip.MustParseAddr("192.0.2.1")}
	now := schemas.At(time.Now())
	b.Append(router, &schemas.RouteUpdate{Time: now, Action: schemas.PeerUp}, 0, 0)
	b.Append(router, &schemas.RouteUpdate{
		Time: now, Action: schemas.Announce, Attributes: &schemas.Attributes{ASPath: []uint32{174, 1}},
		Routes: []schemas.NLRI{{Prefix: netip.MustParsePrefix("10.0.0.0/8"), RD: 65000<<32 | 1}, {Prefix: netip.MustParsePrefix("2001:db8::/32")}},
	}, 0, 1)
	r := clickhouse.Range{To: 2}
	must(t, s.Reconcile(t.Context(), b, r, nil))
	must(t, s.Insert(t.Context(), b, r))
	must(t, s.Reconcile(t.Context(), b, r, nil))
	expect(t, s, "SELECT router, action, prefix, rd, as_path FROM routes ORDER BY kafka_offset, position",
		"192.0.2.1\tpeer_up\t\t\t[]\n192.0.2.1\tannounce\t10.0.0.0/8\t65000:1\t[174,1]\n192.0.2.1\tannounce\t2001:db8::/32\t\t[174,1]")
}

func TestInsertDeduplicatesAfterTheServerIsKilled(t *testing.T) {
	t.Parallel()
	dir, address := t.TempDir(), weirtest.FreeAddress(t)
	pid, wait := runEngine(t, dir, address)
	c := newFixture(t, clickhousetest.Open(t, "clickhouse.addresses="+address))
	c.insert()
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	expectError(t, wait(), "the embedded ClickHouse stopped (signal: killed)")
	if err := c.s.Insert(t.Context(), enriched(c.s, c.r, 1), c.r); err == nil || clickhouse.Permanent(err) {
		t.Errorf("an insert with the server away gives %v", err)
	}
	runEngine(t, dir, address)
	c.insert()
	c.expectOnce()
}

func TestPermanentTellsRefusalsFromOutages(t *testing.T) {
	t.Parallel()
	c := newFixture(t, clickhousetest.Open(t))
	c.run("ALTER TABLE flows ADD CONSTRAINT no_as CHECK dst_as = 0")
	err := c.s.Insert(t.Context(), enriched(c.s, c.r, 1), c.r)
	if !clickhouse.Permanent(err) || strings.Contains(err.Error(), "\n") || !strings.Contains(err.Error(), "no_as") {
		t.Errorf("a broken constraint gives %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := c.s.Insert(ctx, enriched(c.s, c.r, 0), c.r); err == nil || clickhouse.Permanent(err) {
		t.Errorf("a cancelled insert gives %v", err)
	}
}

func TestInsertDeduplicatesDespiteMoreRollupKeys(t *testing.T) {
	t.Parallel()
	s, r := clickhousetest.Open(t), clickhouse.Range{To: 1}
	flows := make([]schemas.Flow, 70_000) // more than ClickHouse's usual block
	for _, keys := range []int{1, len(flows)} {
		for i := range flows {
			flows[i] = schemas.Flow{Time: schemas.At(midnight), DstAS: uint32(i % keys)}
		}
		b := s.NewBatch()
		b.Append(flows)
		must(t, s.Insert(t.Context(), b, r))
	}
	expect(t, s, "SELECT (SELECT count() FROM flows), sum(flows) FROM flows_1h", "70000\t70000")
}
