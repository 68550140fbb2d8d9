// Package decode compares Weir's flow decoders with goflow2's decoder and producer.
package decode

import (
	"net/netip"
	"testing"
	"time"

	"github.com/netsampler/goflow2/v2/producer"
	protoproducer "github.com/netsampler/goflow2/v2/producer/proto"
	"github.com/netsampler/goflow2/v2/utils"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
	"github.com/weirflow/weir/schemas"
)

const (
	flowCount = 20_000
	rounds    = 9
	passes    = 10  // of Weir for each of goflow2's, so that both run about as long
	chunk     = 256 // flows that a worker decodes before it enriches them
	goal      = 10
)

var (
	source = netip.MustParseAddrPort("192.0.2.1:5000")
	now    = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	kinds  = []schemas.FlowType{schemas.NetFlow9, schemas.IPFIX, schemas.SFlow5}
)

// datagrams holds flows of which a fifth are IPv6, each with its route. As from
// a router, a run of records shares a template.
func datagrams(kind schemas.FlowType) [][]byte {
	var v4, v6 []netip.Prefix
	for i := range 2000 {
		v4 = append(v4, netip.PrefixFrom(netip.AddrFrom4([4]byte{11, byte(i >> 8), byte(i), 0}), 24))
		v6 = append(v6, netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, byte(i >> 8), byte(i)}), 48))
	}
	mix4, mix6 := flowgen.NewMix(1, v4), flowgen.NewMix(2, v6)
	var flows []schemas.Flow
	for len(flows) < flowCount {
		flows = append(append(flows, mix4.Flows(now, 80)...), mix6.Flows(now, 20)...)
	}
	for i := range flows {
		f := &flows[i]
		bits, src, dst := 48, f.SrcAddr.AsSlice(), f.DstAddr.AsSlice()
		if f.DstAddr.Is4() {
			bits = 24
		}
		f.SrcPrefix, f.DstPrefix, f.NextHop = netip.PrefixFrom(f.SrcAddr, bits), netip.PrefixFrom(f.DstAddr, bits), f.DstAddr.Next()
		at := bits/8 - 2
		f.SrcAS, f.DstAS = 1000+uint32(src[at])<<8+uint32(src[at+1]), 1000+uint32(dst[at])<<8+uint32(dst[at+1])
		f.DstAttributes = &schemas.Attributes{ASPath: []uint32{1299, 3356, f.DstAS}, Communities: []schemas.Community{1299<<16 | 30000}}
	}
	e := flowgen.NewEncoder(kind)
	e.SamplingRate = 1000
	return e.Encode(now, flows)
}

// weir returns a function that decodes all datagrams.
func weir(tb testing.TB, payloads [][]byte, visit func([]schemas.Flow)) func() {
	decoder := ingest.NewDecoder(ingest.DecoderConfig{OnProblem: func(p ingest.Problem) { tb.Fatal(p.Err) }})
	d := &schemas.Datagram{Time: schemas.At(now), Site: "default", Source: source}
	var flows []schemas.Flow
	return func() {
		for i := range payloads {
			d.Payload = payloads[i]
			if flows = decoder.Decode(flows, d); len(flows) >= chunk || i == len(payloads)-1 {
				visit(flows)
				flows = flows[:0]
			}
		}
	}
}

// visiting shows goflow2's messages before they go back to its pool.
type visiting struct {
	producer.ProducerInterface
	visit func([]producer.ProducerMessage)
}

func (v visiting) Commit(messages []producer.ProducerMessage) {
	v.visit(messages)
	v.ProducerInterface.Commit(messages)
}

// goflow2 is like weir, for goflow2's own pipe without a format or a transport.
func goflow2(tb testing.TB, payloads [][]byte, visit func([]producer.ProducerMessage)) func() {
	var defaults *protoproducer.ProducerConfig
	config, err := defaults.Compile()
	if err != nil {
		tb.Fatal(err)
	}
	p, err := protoproducer.CreateProtoProducer(config, protoproducer.CreateSamplingSystem)
	if err != nil {
		tb.Fatal(err)
	}
	pipe := utils.NewFlowPipe(&utils.PipeConfig{Producer: visiting{p, visit}})
	m := &utils.Message{Src: source, Received: now}
	return func() {
		for _, m.Payload = range payloads {
			if err := pipe.DecodeFlow(m); err != nil {
				tb.Fatal(err)
			}
		}
	}
}

// essentials are the fields on which the two decoders must agree.
type essentials struct {
	src, dst                                         netip.Addr
	bytes, packets, rate                             uint64
	proto, srcPort, dstPort, in, out, dstAS, dstBits uint32
}

func agree(tb testing.TB, payloads [][]byte) {
	var ours, theirs []essentials
	weir(tb, payloads, func(flows []schemas.Flow) {
		for _, f := range flows {
			ours = append(ours, essentials{
				f.SrcAddr, f.DstAddr, f.Bytes, f.Packets, uint64(f.SamplingRate),
				uint32(f.Proto), uint32(f.SrcPort), uint32(f.DstPort), f.InIf, f.OutIf, f.DstAS, uint32(f.DstPrefix.Bits()),
			})
		}
	})()
	goflow2(tb, payloads, func(messages []producer.ProducerMessage) {
		for _, message := range messages {
			m, _ := message.(*protoproducer.ProtoProducerMessage)
			src, _ := netip.AddrFromSlice(m.SrcAddr)
			dst, _ := netip.AddrFromSlice(m.DstAddr)
			theirs = append(theirs, essentials{
				src, dst, m.Bytes, m.Packets, m.SamplingRate, m.Proto, m.SrcPort, m.DstPort, m.InIf, m.OutIf, m.DstAs, m.DstNet,
			})
		}
	})()
	if len(ours) != flowCount || len(theirs) != flowCount {
		tb.Fatalf("Weir has %d flows and goflow2 %d, of %d", len(ours), len(theirs), flowCount)
	}
	for i := range ours {
		if ours[i] != theirs[i] {
			tb.Fatalf("flow %d: Weir has %+v, and goflow2 %+v", i, ours[i], theirs[i])
		}
	}
}

func BenchmarkAgainstGoflow2(b *testing.B) {
	for _, kind := range kinds {
		payloads := datagrams(kind)
		agree(b, payloads)
		ours, theirs := weir(b, payloads, func([]schemas.Flow) {}), goflow2(b, payloads, func([]producer.ProducerMessage) {})
		allocations := testing.AllocsPerRun(3, ours) / flowCount
		times := result.Compare(rounds, func() {
			for range passes {
				ours()
			}
		}, theirs)
		ourTime, theirTime := float64(times[0])/passes/flowCount, float64(times[1])/flowCount
		result.AtLeast(b, "decode "+kind.String()+", speed against goflow2", theirTime/ourTime, goal,
			"%.0f ns a flow against %.0f ns", ourTime, theirTime)
		result.AtMost(b, "decode "+kind.String()+", allocations a flow", allocations, 0,
			"goflow2 makes %.1f", testing.AllocsPerRun(1, theirs)/flowCount)
	}
}
