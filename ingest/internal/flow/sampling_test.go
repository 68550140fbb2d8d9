package flow_test

import (
	"math"
	"testing"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

var hundredBytes = record{n(1, 4, 100)}

func sampled(sampler uint64) record { return record{n(1, 4, 100), n(48, 2, sampler)} }

func (p protocol) sampler(id, rate uint64) record {
	return record{p.system(), n(48, 2, id), n(50, 4, rate)}
}

func TestSamplersInOneDomainKeepTheirRates(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b := plain(t)
		b.send(p.message(1, p.options(300, p.sampler(1, 2000), p.sampler(2, 4000))))
		b.send(p.message(2, p.options(300, p.sampler(1, 10))))
		expect(t, b.send(p.message(1, p.flows(256, sampled(1), sampled(2), sampled(1), sampled(3)))),
			rate(2000, schemas.SamplingOptions), rate(4000, schemas.SamplingOptions), rate(2000, schemas.SamplingOptions),
			rate(1, schemas.SamplingUnknown))
	})
}

func TestSamplingFallsBackToOnlyRate(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b := plain(t)
		flows := p.message(2049, p.flows(256, sampled(1)), p.flows(257, hundredBytes))
		b.send(p.message(0, p.options(300, p.sampler(1, 500))))
		b.send(p.message(0, p.options(300, p.sampler(1, 1000)))) // a changed rate is no rival to itself
		expect(t, b.send(flows), rate(1000, schemas.SamplingOptions), rate(1000, schemas.SamplingOptions))

		b.send(p.message(0, p.options(300, p.sampler(2, 64))))
		expect(t, b.send(flows), rate(1000, schemas.SamplingOptions), rate(1, schemas.SamplingUnknown))
	})
}

func TestSelectionSequenceMultipliesItsSelectors(t *testing.T) {
	b := plain(t)
	sequence := func(id, first, second uint64) record {
		return record{n(301, 4, id), n(10, 4, 7), n(302, 4, first), n(302, 4, second)}
	}
	oneIn := func(id, rate uint64) record {
		return record{n(302, 4, id), n(304, 1, 1), n(305, 4, 1), n(306, 4, rate-1)}
	}
	in := func(id uint64) record { return record{n(301, 4, id), n(1, 4, 100)} }
	flows := ipfix.message(1, ipfix.flows(256, in(1), in(2), in(3), in(4)))
	b.send(ipfix.message(1,
		ipfix.options(300, sequence(1, 10, 20), sequence(2, 30, 20), sequence(3, 10, 40)),
		ipfix.options(301, oneIn(10, 10), oneIn(20, 100)),
		ipfix.options(302, record{n(302, 4, 30), n(304, 1, 5), n(4, 1, 6)}), // TCP only
		ipfix.options(303, record{n(301, 4, 4), n(34, 4, 64)}),
		ipfix.options(304, record{n(301, 4, 1), n(318, 8, 5000), n(319, 8, 5)}))) // statistics
	expect(t, b.send(flows), rate(1000, schemas.SamplingOptions), rate(100, schemas.SamplingOptions),
		rate(1, schemas.SamplingUnknown), rate(64, schemas.SamplingOptions))

	b.send(ipfix.message(1, ipfix.options(301, oneIn(40, 3), oneIn(20, 200))))
	expect(t, b.send(flows), rate(2000, schemas.SamplingOptions), rate(200, schemas.SamplingOptions),
		rate(30, schemas.SamplingOptions), rate(64, schemas.SamplingOptions))
}

func TestSamplingSourcePrecedence(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b := plain(t)
		flows := p.message(0, p.flows(256, record{n(34, 4, 100)}, record{n(34, 4, 0)}))
		expect(t, b.send(flows), rate(100, schemas.SamplingRecord), rate(1, schemas.SamplingUnknown))

		wide := ingest.ExporterOptions{Subnet: subnet("192.0.0.0/8"), DefaultSamplingRate: 7}
		b.SetExporters([]ingest.ExporterOptions{
			{Subnet: subnet("192.0.2.0/24"), GRE: true}, wide,
			{Subnet: subnet("192.0.3.0/24"), SamplingRate: 8}, {Site: "fra", SamplingRate: 9},
		})
		expect(t, b.send(flows), rate(100, schemas.SamplingRecord), rate(7, schemas.SamplingDefault))

		b.send(p.message(0, p.options(300, record{p.system(), n(34, 4, 50)})))
		expect(t, b.send(flows), rate(100, schemas.SamplingRecord), rate(50, schemas.SamplingOptions))

		b.SetExporters([]ingest.ExporterOptions{{Site: "ams", SamplingRate: 3}, {SamplingRate: 4}, wide})
		expect(t, b.send(flows), rate(3, schemas.SamplingOverride), rate(3, schemas.SamplingOverride))
	})
}

func TestSamplingUnknownKeepsFlowAndNamesExporter(t *testing.T) {
	b := plain(t)
	expect(t, b.send(ipfix.message(0, ipfix.flows(256, hundredBytes))), rate(1, schemas.SamplingUnknown))
	if e := b.Exporters()[0]; e.Addr != ip("192.0.2.1") || e.Flows != 1 || e.SamplingSource != schemas.SamplingUnknown {
		t.Errorf("the exporter is %+v", e)
	}
}

func TestSamplingElementsLeaveCountersRaw(t *testing.T) {
	for name, fields := range map[string]record{
		"interval":            {n(34, 4, 1000)},
		"random interval":     {n(50, 2, 1000)},
		"interval and space":  {n(305, 4, 2), n(306, 4, 1998)},
		"interval alone":      {n(305, 4, 1000)},
		"n out of N":          {n(305, 4, 1), n(309, 4, 3), n(310, 4, 3000)},
		"flows":               {n(396, 1, 2), n(397, 2, 1998)},
		"flows by time":       {n(398, 4, 10), n(399, 4, 9990)},
		"packets by time":     {n(307, 4, 10), n(308, 4, 9990)},
		"packets, then flows": {n(305, 4, 1), n(306, 4, 9), n(396, 1, 1), n(397, 2, 99)},
		"probability":         {n(311, 8, math.Float64bits(0.001))},
		"short probability":   {n(311, 4, uint64(math.Float32bits(0.001)))},
	} {
		t.Run(name, func(t *testing.T) {
			b := plain(t)
			expect(t, b.send(ipfix.message(1, ipfix.flows(256, append(fields, hundredBytes...)))),
				has{"Bytes": 100, "SamplingRate": 1000, "SamplingSource": schemas.SamplingRecord})
			expect(t, b.send(ipfix.message(1, ipfix.options(512, append(record{ipfix.system()}, fields...)))))
			expect(t, b.send(ipfix.message(1, ipfix.flows(257, hundredBytes))),
				has{"Bytes": 100, "SamplingRate": 1000, "SamplingSource": schemas.SamplingOptions})
		})
	}
}

func TestSamplingByInterfaceAndTemplate(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		iface, template := 10, 145
		if p == v9 {
			iface, template = 2, 5
		}
		on := func(in, out, direction uint64) record {
			return record{n(10, 4, in), n(14, 4, out), n(61, 1, direction)}
		}
		flows := plain(t).send(p.message(0,
			p.options(300, record{n(iface, 4, 1), n(34, 4, 10)}, record{n(iface, 4, 2), n(34, 4, 20)}),
			p.options(301, record{n(template, 2, 256), n(34, 4, 30)}),
			p.flows(256, on(1, 2, 0), on(1, 2, 1), on(3, 2, 0))))
		expect(t, flows, has{"SamplingRate": 10}, has{"SamplingRate": 20}, has{"SamplingRate": 30})
	})
}
