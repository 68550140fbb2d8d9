package flow_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/schemas"
)

// tight has limits that a short run reaches, and every option turned on.
var tight = ingest.DecoderConfig{
	Limits:     ingest.DecoderLimits{Exporters: 5, Templates: 12, Options: 6, HeldBytes: 6000, HoldTime: 10 * time.Minute, Memory: 64 << 10},
	AwaitRates: true,
	Exporters:  []ingest.ExporterOptions{{Subnet: subnet("192.0.2.0/31"), ReportedIdentity: true, VXLAN: true, GRE: true, IPInIP: true, SRv6: true}},
	Custom:     []schemas.CustomColumn{{Field: 82, Kind: schemas.CustomText}, {Field: 1, Kind: schemas.CustomNumber}},
}

// randomMessage draws from few ids and values, so that messages bear on each other.
func randomMessage(rng *rand.Rand) []byte {
	p, few := []protocol{v9, ipfix}[rng.IntN(2)], func() uint64 { return 1 + rng.Uint64N(2) }
	var sets [][]byte
	for range 1 + rng.IntN(3) {
		flows := []record{
			{n(1, 4, rng.Uint64()), n(48, 1, few()), n(10, 2, few()), n(234, 4, few()), n(22, 4, 1000), n(21, 4, 2000)},
			{n(148, 4, few()), n(233, 1, 3*few()-1), n(231, 4, 10), n(232, 4, 20)},
			{varying(82, []byte("name")[:few()]), n(130, 4, few()), n(85, 4, rng.Uint64N(99)), n(150, 4, few()), n(230, 1, few())},
			{n(312, 2, 99), varying(315, ethernet(0x8847, words(1<<12|0x100), ipv4(4, "10.0.0.1", "10.0.0.2", webIPv4)))},
		}
		options := []record{
			p.sampler(few(), 10*few()),
			{n(10, 4, few()), raw(82, num(2, 0x6160+few())), n(34, 4, few())},
			{n(234, 4, few()), n(90, 8, few())},
			{p.system(), n(160, 8, uint64(noon/1e6)-2000*few()), n(130, 4, few()), raw(300, num(1, 0x60+few()))},
		}
		i := rng.IntN(4)
		sets = append(sets, [][]byte{
			p.template(256+i, flows[i]), p.template(256+rng.IntN(4), flows[i]), data(256+i, flows[i]), data(256+i, flows[i], flows[i]),
			p.optionsTemplate(300+i, options[i]), data(300+i, options[i]), set(2, shorts([]int{2, 256, 257, 300}[i], 0)),
		}[rng.IntN(7)])
	}
	return p.message(rng.Uint32N(2), sets...)
}

func TestRestoreEqualsNeverStopping(t *testing.T) {
	var flows int
	reasons := map[string]bool{}
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		steady, moved := newBench(t, tight), newBench(t, tight)
		var series [][]byte // a whole snapshot and increments
		var heldCount uint64
		for step := range 600 {
			steady.now = steady.now.Add(time.Duration(rng.IntN(20)) * time.Second)
			if rng.IntN(200) == 0 {
				steady.now = steady.now.Add(2 * time.Hour)
			}
			if rng.IntN(10) == 0 {
				snapshot, _ := moved.MarshalBinary()
				if want, _ := steady.MarshalBinary(); !bytes.Equal(snapshot, want) {
					t.Fatalf("seed %d, step %d: the snapshots differ", seed, step)
				}
				if rng.IntN(5) == 0 {
					series, heldCount = nil, 0
				}
				increment, _ := moved.MarshalIncrement(heldCount)
				series = append(series, increment)
				heldCount, _ = moved.Held()
				moved = newBench(t, tight)
				if err := moved.UnmarshalIncrements(series[0], series[1:]...); err != nil {
					t.Fatal(err)
				}
			}
			moved.now = steady.now
			source, payload := fmt.Sprintf("192.0.2.%d:%d", 1+rng.IntN(4), 1+rng.IntN(2)), randomMessage(rng)
			want, got := steady.from(source, payload), moved.from(source, payload)
			if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(moved.problems, steady.problems) {
				t.Fatalf("seed %d, step %d:\ngot  %+v %q\nwant %+v %q", seed, step, got, moved.problems, want, steady.problems)
			}
			for _, problem := range steady.problems {
				reason, _, _ := strings.Cut(problem, ":")
				reasons[reason] = true
			}
			flows, steady.problems, moved.problems = flows+len(want), nil, nil
		}
	}
	if flows < 2000 || len(reasons) < 7 {
		t.Errorf("the runs covered too little: %d flows, and the problems %v", flows, reasons)
	}
}

func TestRestoreOfDamagedSnapshotChangesNothing(t *testing.T) {
	b := plain(t)
	b.send(ipfix.message(0, ipfix.template(256, asBytes), data(257, asBytes)))
	snapshot, _ := b.MarshalBinary()
	for n := range snapshot {
		if b.UnmarshalBinary(snapshot[:n]) == nil {
			t.Errorf("took %d of %d bytes", n, len(snapshot))
		}
	}
	if err := b.UnmarshalBinary(cat([]byte{4}, snapshot[1:])); err == nil || !strings.Contains(err.Error(), "version 4") {
		t.Errorf("a later version gives %v", err)
	}
	expect(t, b.send(ipfix.message(0, five)), fiveBytes)
}

func TestRestoreReadsVersion1(t *testing.T) {
	// As the first release wrote it at noon: template 256 (IE 1 and 48), options template 300,
	// VRF 5 with the RD 7, a rate of 64 for the domain, and one held set of template 257.
	snapshot, _ := hex.DecodeString("0100000103616d7304c00002018080da9e9bbbadcc18020203008002010188270000020001040030020300ac02020188270101" +
		"0300ea0104005a0800320400000100000001882740000105070000000103616d7304c00002018080da9e9bbbadcc180003882700000081020c000000400101000800000005")
	b := awaiting(t)
	if err := b.UnmarshalBinary(snapshot); err != nil {
		t.Fatal(err)
	}
	b = restarted(t, b)
	expect(t, b.send(ipfix.message(0, data(256, sampled(1)), ipfix.template(257, record{n(234, 4, 0)}))),
		has{"Bytes": 100, "SamplingRate": 64}, has{"InVRF": 5, "InRD": 7, "Time": noon})

	// That release may have stored the flows that follow its snapshot, so none waits at first.
	unknownSampler := ipfix.message(0, ipfix.flows(256, sampled(9)))
	expect(t, b.from("192.0.2.2:1", unknownSampler), rate(1, schemas.SamplingUnknown))
	b.now = noon.Add(5 * time.Minute)
	expect(t, b.from("192.0.2.2:1", unknownSampler))
}

var everyType = []schemas.FlowType{schemas.NetFlow5, schemas.NetFlow9, schemas.IPFIX, schemas.SFlow5}

func TestDecodeDoesNotAllocate(t *testing.T) {
	for _, kind := range everyType {
		t.Run(kind.String(), func(t *testing.T) {
			prefixes := []netip.Prefix{subnet("198.51.100.0/24"), subnet("2001:db8::/32")}
			if kind == schemas.NetFlow5 {
				prefixes = prefixes[:1]
			}
			sent := flowgen.NewMix(1, prefixes).Flows(noon.Time(), 500)
			var want []has
			for i := range sent {
				f := &sent[i]
				f.DstAS, f.DstPrefix = uint32(1+i), netip.PrefixFrom(f.DstAddr, 20).Masked()
				want = append(want, has{
					"SrcAddr": f.SrcAddr, "DstPrefix": f.DstPrefix, "SrcPort": f.SrcPort, "Proto": f.Proto, "TCPFlags": f.TCPFlags,
					"Bytes": f.Bytes, "InIf": f.InIf, "OutIf": f.OutIf, "DstAS": f.DstAS, "SamplingRate": 1000,
				})
				if kind != schemas.SFlow5 {
					want[i]["Packets"], want[i]["FlowStart"], want[i]["FlowEnd"] = f.Packets, f.FlowStart, f.FlowEnd
				}
			}
			e := flowgen.NewEncoder(kind)
			e.SamplingRate = 1000
			datagrams := e.Encode(noon.Add(300*time.Millisecond).Time(), sent)
			b, d := plain(t), schemas.Datagram{Time: noon, Source: netip.MustParseAddrPort(router)}
			var got []schemas.Flow
			decode := func() {
				got = got[:0]
				for _, d.Payload = range datagrams {
					got = b.Decode(got, &d)
				}
			}
			if decode(); b.Exporters()[0].Missed != 0 {
				t.Errorf("statistics: %+v", b.Exporters())
			}
			expect(t, got, want...)
			if allocations := testing.AllocsPerRun(3, decode); allocations != 0 {
				t.Errorf("%v allocations for %d flows", allocations, len(got))
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	rng := rand.New(rand.NewPCG(1, 0))
	for range 40 {
		f.Add(randomMessage(rng), randomMessage(rng))
	}
	flows := flowgen.NewMix(1, []netip.Prefix{subnet("10.0.0.0/8"), subnet("2001:db8::/32")}).Flows(noon.Time(), 3)
	flows[0].DstAS, flows[0].NextHop = 64500, ip("10.0.0.1")
	for _, kind := range everyType {
		datagrams := flowgen.NewEncoder(kind).Encode(noon.Time(), flows)
		f.Add(datagrams[len(datagrams)-1], datagrams[0])
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		steady, moved := newBench(t, tight), newBench(t, tight)
		steady.send(first)
		snapshot, _ := steady.MarshalBinary()
		if err := moved.UnmarshalBinary(snapshot); err != nil {
			t.Fatal(err)
		}
		want := steady.send(second)
		if got := moved.send(second); !reflect.DeepEqual(got, want) {
			t.Errorf("after a restore: %+v, want %+v", got, want)
		}
		possible(t, want)
		steady.problems, moved.problems = nil, nil
	})
}

func FuzzRestore(f *testing.F) {
	rng, d := rand.New(rand.NewPCG(1, 0)), ingest.NewDecoder(tight)
	for range 40 {
		snapshot, _ := d.MarshalBinary()
		message := randomMessage(rng)
		f.Add(snapshot, message)
		d.Decode(nil, &schemas.Datagram{Time: noon, Site: "ams", Source: netip.MustParseAddrPort(router), Payload: message})
	}
	f.Fuzz(func(t *testing.T, snapshot, message []byte) {
		b := newBench(t, tight)
		if b.UnmarshalBinary(snapshot) != nil {
			return
		}
		b.send(message)
		again, _ := b.MarshalBinary()
		if err := b.UnmarshalBinary(again); err != nil {
			t.Error(err)
		}
		b.problems = nil
	})
}

func TestDecodeOfDamagedDatagramsGivesPossibleFlows(t *testing.T) {
	rng, b := rand.New(rand.NewPCG(1, 0)), newBench(t, tight)
	tunnel := ethernet(0x8847, words(1<<12|0x100), ipv6(43, "fc00::1", "fc00::2", []byte{47, 0, 7: 0}, shorts(0, 0x800), webIPv4))
	samples := sflow(
		sample(1, 2, header(tunnel), tagged(1002, words(1, 9, 24, 24)), tagged(1003, words(0, 1, 2, 3, 1, 2, 1, 64500, 0, 100))),
		sample(1, 2, tagged(2, make([]byte, 24)), tagged(3, make([]byte, 32)), tagged(1006, words(0, 1, 1, 0)), tagged(1007, words(0, 0))),
		tagged(4, words(1, 0, 7, 2), tagged(1, make([]byte, 16)), tagged(1005, opaque([]byte("swp7")))))
	for i := range 50_000 {
		payload := slices.Clone(samples)
		if i%2 == 0 {
			payload = randomMessage(rng)
		}
		for range 1 + rng.IntN(3) {
			payload[rng.IntN(len(payload))] = []byte{0, 1, 4, 255, byte(rng.Uint32())}[rng.IntN(5)]
		}
		possible(t, b.send(payload[:len(payload)-rng.IntN(2)*rng.IntN(len(payload))]))
		b.problems = nil
	}
}

func possible(t *testing.T, flows []schemas.Flow) {
	for _, f := range flows {
		if f.SamplingRate == 0 || f.FlowStart > f.FlowEnd || f.DstPrefix.IsValid() && !f.DstPrefix.Contains(f.DstAddr) {
			t.Fatalf("an impossible flow: %+v", f)
		}
	}
}
