package flow_test

import (
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

func awaiting(t *testing.T) *bench { return newBench(t, ingest.DecoderConfig{AwaitRates: true}) }

func TestFlowsWaitForTheirSampler(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		b := awaiting(t)
		b.send(p.message(0, p.options(300, p.sampler(1, 10))))
		expect(t, b.send(p.message(0, p.flows(256, sampled(2), sampled(1), sampled(3), sampled(2)))), has{"SamplingRate": 10})
		if e := b.Exporters()[0]; b.OldestHeld() != noon || e.AwaitingRate != 2 || e.Held != 0 {
			t.Errorf("held since %v: %+v", b.OldestHeld(), e)
		}
		b.send(p.message(0, p.template(256, asPackets))) // what waits keeps the layout that it came with
		b = restarted(t, b)
		b.now = noon.Add(time.Minute)
		want := has{"Bytes": 100, "SamplingRate": 1000, "SamplingSource": schemas.SamplingOptions, "Time": noon}
		expect(t, b.send(p.message(0, p.options(300, p.sampler(2, 1000)))), want, want)
		expect(t, b.send(p.message(7, p.options(300, p.sampler(3, 50)))), has{"SamplingRate": 50})
	})
}

func TestIPFIXFlowsWaitForSelectorZero(t *testing.T) {
	b := awaiting(t)
	expect(t, b.send(ipfix.message(0, ipfix.flows(256, sampled(0)))))
	expect(t, b.send(ipfix.message(0, ipfix.options(300, ipfix.sampler(0, 10)))), has{"SamplingRate": 10})
}

func TestFlowsWaitForEverySelectorOfTheirSequence(t *testing.T) {
	b := awaiting(t)
	expect(t, b.send(ipfix.message(0, ipfix.flows(256, record{n(301, 4, 1), n(1, 4, 100)}))))
	expect(t, b.send(ipfix.message(0, ipfix.options(300, ipfix.sampler(7, 10)))))
	expect(t, b.send(ipfix.message(0, ipfix.options(301, record{n(301, 4, 1), n(302, 4, 7), n(302, 4, 8)}))))
	expect(t, b.send(ipfix.message(0, ipfix.options(300, ipfix.sampler(8, 100)))), has{"SamplingRate": 1000})
}

func TestFlowsWaitForAnAnnouncedRate(t *testing.T) {
	both(t, func(t *testing.T, p protocol) {
		for sent, want := range map[uint64]int{64: 64, 0: 1} {
			b, options := awaiting(t), record{p.system(), n(34, 4, sent)}
			expect(t, b.send(p.message(0, p.optionsTemplate(300, options), p.flows(256, asBytes))))
			expect(t, b.send(p.message(0, data(300, options))), has{"SamplingRate": want})
			expect(t, b.send(p.message(0, five)), has{"SamplingRate": want})
		}
	})
}

func TestFlowsWithoutSignOfSamplerDoNotWait(t *testing.T) {
	b := awaiting(t)
	expect(t, b.send(v9.message(0, v9.flows(256, asBytes), v9.flows(257, sampled(0)), v9.flows(258, append(sampled(1), n(34, 4, 8))))),
		has{"SamplingRate": 1}, has{"SamplingRate": 1}, has{"SamplingRate": 8})
	b.SetExporters([]ingest.ExporterOptions{{SamplingRate: 5}})
	expect(t, b.send(v9.message(0, data(257, sampled(1)))), has{"SamplingRate": 5})
}

func TestWaitForRateEndsWithNothingLost(t *testing.T) {
	message, unknown := ipfix.message(0, ipfix.flows(256, sampled(1))), rate(1, schemas.SamplingUnknown)
	t.Run("after the hold time, and for good", func(t *testing.T) {
		b := awaiting(t)
		b.send(message)
		b.now = noon.Add(36 * time.Minute)
		expect(t, b.send(message), unknown, unknown)
		expect(t, restarted(t, b).send(message), unknown)
	})
	t.Run("at a tick, which keeps data without a template", func(t *testing.T) {
		b := awaiting(t)
		b.send(ipfix.message(0, data(257, asBytes)))
		b.send(message)
		for wait, want := range [][]has{nil, {unknown}, nil} {
			now := noon.Add(time.Duration(35+wait) * time.Minute)
			if b.Overdue(now) != (want != nil) {
				t.Errorf("overdue is wrong at %v", now)
			}
			var tick schemas.Datagram // as a worker reads it from Kafka
			if err := tick.ParseRecord(schemas.Tick(now).AppendRecord(nil)); err != nil {
				t.Fatal(err)
			}
			expect(t, b.Decode(nil, &tick), want...)
		}
		if b.OldestHeld() != noon {
			t.Error("the data without a template is gone")
		}
	})
	t.Run("at the end of the input", func(t *testing.T) {
		b := awaiting(t)
		b.send(message)
		expect(t, b.Flush(nil), unknown)
		b.send(message)
		expect(t, b.send(nil), unknown)
	})
	t.Run("when there is no room", func(t *testing.T) {
		b, early := newBench(t, ingest.DecoderConfig{AwaitRates: true, Limits: ingest.DecoderLimits{HeldBytes: 5000}}), 0
		for range 100 {
			early += len(b.send(message))
		}
		late := b.send(ipfix.message(0, ipfix.options(300, ipfix.sampler(1, 10))))
		if expect(t, late, slices.Repeat([]has{{"SamplingRate": 10}}, 100-early)...); early == 0 || early == 100 {
			t.Errorf("%d flows went on without their rate", early)
		}
	})
}
