package flow_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
)

func flooder(i int) string { return fmt.Sprintf("10.0.%d.%d:9", i>>8, i&255) }

func many(count int, one func(i int) []byte) (b []byte) {
	for i := range count {
		b = append(b, one(i)...)
	}
	return b
}

func heapInUse() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestMemoryBudgetSparesRealExporters(t *testing.T) {
	const memory = 4 << 20
	templates := many(400, func(i int) []byte { return ipfix.template(256+i, asBytes) })
	inSet := func(id int, one func(i uint64) record) []byte {
		records := make([]record, 500)
		for i := range records {
			records[i] = one(uint64(i + 1))
		}
		if id == 256 {
			return ipfix.message(0, ipfix.flows(id, records...))
		}
		return ipfix.message(0, ipfix.options(id, records...))
	}
	for name, tc := range map[string]struct {
		senders int
		payload []byte
	}{
		"templates":           {50, ipfix.message(0, templates)},
		"used templates":      {20, ipfix.message(0, templates, many(400, func(i int) []byte { return data(256+i, asBytes) }))},
		"small senders":       {3000, ipfix.message(0, ipfix.flows(256, asBytes))},
		"samplers":            {50, inSet(300, func(i uint64) record { return ipfix.sampler(i, i) })},
		"interfaces":          {50, inSet(300, func(i uint64) record { return record{n(10, 4, i), raw(82, slices.Repeat([]byte{'x'}, 100))} })},
		"VRFs":                {100, inSet(300, func(i uint64) record { return record{n(234, 4, i), raw(236, []byte("name"))} })},
		"running totals":      {100, inSet(256, func(i uint64) record { return total(i, 0, 60, 100) })},
		"withdrawn templates": {400, ipfix.message(0, templates, set(2, shorts(2, 0)), ipfix.template(256, asBytes))},
		"held data":           {50, ipfix.message(0, many(400, func(i int) []byte { return data(256+i, asBytes) }))},
		"sequences":           {100, many(500, func(i int) []byte { return ipfix.message(uint32(i)) })},
		"sFlow sources": {100, sflow(slices.Collect(slices.Chunk(many(500, func(i int) []byte {
			return tagged(1, words(1, uint32(i), 512, 0, 0, 1, 2, 0))
		}), 40))...)},
	} {
		t.Run(name, func(t *testing.T) {
			before := heapInUse()
			b := newBench(t, ingest.DecoderConfig{Limits: ingest.DecoderLimits{Memory: memory}})
			const large, unused, late = "192.0.2.2:1", "192.0.2.3:1", "192.0.2.4:1"
			b.from(large, ipfix.message(0, templates, five)) // larger than any of the flood
			b.now = noon.Add(2 * time.Hour)
			b.from(large, ipfix.message(0, five))
			b.send(ipfix.message(0, ipfix.options(300, ipfix.sampler(1, 10)), ipfix.flows(256, asBytes)))
			b.from(unused, ipfix.message(0, ipfix.template(256, asBytes)))
			for i := range tc.senders {
				b.from(flooder(i), tc.payload)
				if i := slices.IndexFunc(b.problems, func(p string) bool {
					return !strings.HasPrefix(p, "memory_limit") && !strings.HasPrefix(p, "held_evicted")
				}); i >= 0 {
					t.Fatal(b.problems[i])
				}
				b.problems = nil
			}
			if used := heapInUse() - before; used > memory {
				t.Errorf("the decoder has %d bytes, and its limit is %d", used, memory)
			}
			b = restarted(t, b)
			expect(t, b.send(ipfix.message(0, five)), has{"SamplingRate": 10})
			expect(t, b.from(large, ipfix.message(0, data(300, asBytes))), fiveBytes)
			expect(t, b.from(unused, ipfix.message(0, five)), fiveBytes)
			expect(t, b.from(late, ipfix.message(0, ipfix.flows(256, asBytes))), fiveBytes)
			b.problems = nil
		})
	}
}

func TestHeldDataIsEvictedFromLargestHolder(t *testing.T) {
	b, junk := newBench(t, ingest.DecoderConfig{Limits: ingest.DecoderLimits{HeldBytes: 100_000}}), ipfix.message(0, set(999, slices.Repeat([]byte{1}, 1000)))
	for i := range 1000 {
		if b.from(flooder(i%3), junk); i%100 == 0 {
			b.send(ipfix.message(0, five))
			b.from(flooder(0), ipfix.message(0, five)) // nor does one template's data displace another's
		}
	}
	if _, bytes := b.Held(); bytes > 100_000 || len(b.problems) < 900 {
		t.Errorf("%d bytes are held, after %d evictions", bytes, len(b.problems))
	}
	b.problems = nil
	for _, source := range []string{router, flooder(0)} {
		expect(t, b.from(source, ipfix.message(0, ipfix.template(256, asBytes))), slices.Repeat([]has{fiveBytes}, 10)...)
	}
}
