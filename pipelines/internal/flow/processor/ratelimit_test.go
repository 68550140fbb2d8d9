package processor

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

const floodDatagrams, floodFlows = 40, 15

// rateLimited limits exporters to 20 flows a second, and rejects interface 3.
func rateLimited(t *testing.T) *Factory {
	c := config.Default()
	c.Enrich.Sampling = []config.Sampling{{RateLimit: 20}}
	c.Enrich.Classifiers.Interfaces = []config.InterfaceRule{{When: "interface.index == 3", Reject: true}}
	return factory(t, c)
}

// flood is 150 flows a second, a third of them on interface 3.
func flood() (log []*kgo.Record) {
	encoder, addr := flowgen.NewEncoder(schemas.IPFIX), netip.MustParseAddr("203.0.113.1")
	for n := range floodDatagrams {
		now, flows := time.Unix(1_700_000_000, 0).Add(time.Duration(n)*100*time.Millisecond), make([]schemas.Flow, floodFlows)
		for i := range flows {
			flows[i] = schemas.Flow{Bytes: uint64(1000 + n*floodFlows + i), Packets: 1, SamplingRate: 1, InIf: uint32(1 + i%3), SrcAddr: addr, DstAddr: addr}
		}
		for _, payload := range encoder.Encode(now, flows) {
			d := schemas.Datagram{Time: schemas.At(now), Source: netip.MustParseAddrPort("192.0.2.1:9"), Stream: 1, Sequence: uint64(len(log) + 1), Payload: payload}
			log = append(log, &kgo.Record{Offset: int64(len(log)), Value: d.AppendRecord(nil)})
		}
	}
	return log
}

func TestRateLimitGivesSameRowsAfterAnyTakeover(t *testing.T) {
	type row struct{ offset, bytes, rate int64 }
	f, log := rateLimited(t), flood()
	var got []row
	var receipts []uint64
	reader := func() *Processor {
		got, receipts = nil, nil
		p := f.New(func(flows []schemas.Flow) {
			for _, flow := range flows {
				if got = append(got, row{flow.KafkaOffset, int64(flow.Bytes), int64(flow.SamplingRate)}); flow.InIf == 3 {
					t.Errorf("it stored %+v", flow)
				}
			}
		})
		p.OnReceipt = func(r *schemas.Receipt, _ int64) { receipts = append(receipts, r.Resampled) }
		return p
	}

	first, rejected, snapshots := reader(), 0, [][]byte{}
	first.OnRejected = func(*schemas.Flow) { rejected++ }
	for _, r := range log {
		snapshot, err := first.marshal(0)
		if snapshots = append(snapshots, snapshot); err != nil {
			t.Fatal(err)
		}
		first.Record(t.Context(), r)
	}
	first.Flush(t.Context())
	all, allReceipts, resampled := got, receipts, 0
	for _, n := range receipts {
		resampled += int(n)
	}
	if len(all) < 50 || rejected < 20 || resampled < 400 || len(all)+rejected+resampled != floodDatagrams*floodFlows {
		t.Fatalf("%d flows were stored, %d rejected and %d resampled", len(all), rejected, resampled)
	}

	for checkpoint := 0; checkpoint < len(log); checkpoint += 3 {
		for takeover := checkpoint; takeover < len(log); takeover += 2 {
			p := reader()
			if err := p.Restore(snapshots[checkpoint : checkpoint+1]); err != nil {
				t.Fatal(err)
			}
			for _, r := range log[checkpoint:takeover] {
				p.Skip(r)
			}
			for _, r := range log[takeover:] {
				p.Record(t.Context(), r)
				p.Flush(t.Context()) // so its batches end elsewhere than the first owner's
			}
			want := slices.DeleteFunc(slices.Clone(all), func(r row) bool { return r.offset < int64(takeover) })
			if !slices.Equal(got, want) || !slices.Equal(receipts, allReceipts[checkpoint:]) {
				t.Fatalf("from a checkpoint at %d, a takeover at %d gives\n%v, want\n%v", checkpoint, takeover, got, want)
			}
		}
	}
}

func TestBareRejectsAndHasNoRateLimit(t *testing.T) {
	f, seen := rateLimited(t), 0
	p := NewBare(f.live, f.sources.Metadata.NewQuietEnricher())
	for _, r := range flood() {
		_, flows := p.Bare(r)
		seen += len(flows)
	}
	if want := floodDatagrams * floodFlows * 2 / 3; seen != want {
		t.Errorf("it gave %d flows, want %d", seen, want)
	}
}

func TestRestoreReadsVersion1(t *testing.T) {
	log, old := flood(), factory(t, config.Default()).New(func([]schemas.Flow) {})
	old.Skip(log[0])
	decoder, err := old.decoder.MarshalIncrement(0)
	if err != nil {
		t.Fatal(err)
	}
	snapshot, _ := binary.Append([]byte{1, 0, 0, 0, 1}, binary.BigEndian, old.seen.oldestFirst())
	p := rateLimited(t).New(func([]schemas.Flow) {})
	if err := p.Restore([][]byte{append(snapshot, decoder...)}); err != nil {
		t.Fatal(err)
	}
	if p.Record(t.Context(), log[1]); p.Pending() != floodFlows || len(p.seen) != 1 {
		t.Errorf("with the restored template it has %d flows", p.Pending())
	}
}
