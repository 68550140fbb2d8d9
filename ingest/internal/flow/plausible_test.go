package flow_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
)

func TestImplausibleRecordIsSetAside(t *testing.T) {
	counts := func(bytes, packets, rate uint64) record {
		return record{n(1, 8, bytes), n(2, 8, packets), n(34, 8, rate), n(1, 8, 0).of(29305)}
	}
	good := counts(30_000, 20, 1000)
	for name, bad := range map[string]record{
		"bytes":                 counts(1<<64-20_000, 1, 1),
		"packets":               counts(100, 1<<63, 1),
		"rate":                  counts(100, 1, math.MaxUint32),
		"rate beyond 32 bits":   counts(100, 1, 1<<40),
		"bytes times rate":      counts(1<<40, 1, 1<<20),
		"packets times rate":    counts(100, 1<<32, 1<<20),
		"a product that wraps":  counts(1<<44, 1, 1<<20),
		"the reverse of a flow": append(good[:3:3], n(1, 8, 1<<63).of(29305)),
	} {
		t.Run(name, func(t *testing.T) {
			b := plain(t)
			expect(t, b.send(ipfix.message(0, ipfix.flows(256, good, bad, good))), has{"Bytes": 30_000}, has{"Bytes": 30_000})
			if b.reported("implausible: ipfix: the record from"); b.Exporters()[0].Implausible != 1 || b.Exporters()[0].Flows != 2 {
				t.Errorf("statistics: %+v", b.Exporters())
			}
		})
	}
}

func TestImplausibleInEveryProtocol(t *testing.T) {
	b := plain(t)
	expect(t, b.send(v9.message(0, v9.flows(256, record{n(1, 8, 1<<60)}))))
	expect(t, b.send(cat(shorts(5, 1), make([]byte, 18), shorts(16383), make([]byte, 16), words(math.MaxUint32, 100), make([]byte, 24))))
	expect(t, b.send(sflow(
		sample(1, 2, tagged(1, words(1, math.MaxUint32, 4), opaque(webFrame))), tagged(1, words(1, 7, math.MaxUint32, 0, 0, 1, 2, 1), header(webFrame)))))
	b.reported("implausible: netflow9", "implausible: netflow5", "a sampled frame has 4294967295 bytes", "the sampling rate 4294967295")
}

func TestImplausibleLeavesStateAlone(t *testing.T) {
	b := plain(t)
	expect(t, b.send(ipfix.message(0,
		ipfix.options(300, ipfix.sampler(1, 10), ipfix.sampler(1, 1<<31+1)), ipfix.flows(256, total(1, 0, 60, 100), total(1, 0, 90, 1<<62), total(1, 0, 120, 250)))),
		has{"Bytes": 100, "SamplingRate": 10}, has{"Bytes": 150})
	b.reported("implausible: ipfix: an options record", "implausible")
}

func TestImplausibleSparesFastestLinks(t *testing.T) {
	const halfHour, bytes = 1800, 1.6e12 / 8 * 1800
	b := newBench(t, ingest.DecoderConfig{Exporters: []ingest.ExporterOptions{{Subnet: subnet("192.0.2.2/32"), SamplingRate: 10}}})
	expect(t, b.send(ipfix.message(0, ipfix.flows(256, append(total(1, 0, halfHour, bytes), n(2, 8, bytes/100))))), has{"Bytes": uint64(bytes)})
	expect(t, b.from("192.0.2.2:1", ipfix.message(0, ipfix.flows(256, record{n(1, 4, 5), n(34, 4, math.MaxUint32)}))), has{"SamplingRate": 10})
}

func TestImplausibleTogetherCannotWrapASum(t *testing.T) {
	const large = 3.7e14 // within the limit of one record, and 50,000 of them pass 2^64
	b, stored := plain(t), 0
	flood := ipfix.message(0, ipfix.flows(256, slices.Repeat([]record{{n(1, 8, large)}}, 100)...))
	for range 500 {
		stored += len(b.send(flood))
	}
	if want := 121; stored != want || b.Exporters()[0].Implausible != uint64(50_000-want) { // an hour at 100 Tbit/s
		t.Errorf("%d records were stored, and the statistics are %+v", stored, b.Exporters())
	}
	b.problems = nil
	expect(t, b.send(ipfix.message(0, ipfix.flows(256, record{n(1, 8, 30_000)}))), has{"Bytes": 30_000})
	one := ipfix.message(0, ipfix.flows(256, record{n(1, 8, large)}))
	expect(t, b.from("192.0.2.2:1", one), has{"Bytes": uint64(large)})
	b.now = b.now.Add(time.Minute)
	expect(t, b.send(one), has{"Bytes": uint64(large)})
}
