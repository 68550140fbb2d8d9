package processor

import (
	"io"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

func factory(tb testing.TB, c *config.Config) *Factory {
	env := stage.NewEnv("test", config.NewLive(config.Source{}, c), io.Discard)
	base, err := metadata.Offline(env.Live)
	if err != nil {
		tb.Fatal(err)
	}
	return NewFactory(env.Telemetry, env.Live, Sources{RIB: rib.New(rib.Config{}), Metadata: base})
}

type row struct {
	id     uint64
	offset int64
}

// A log with data before its template, a record written twice, and one that is not Weir's.
func logWithDuplicates() (log []*kgo.Record, want []row) {
	encoder, now := flowgen.NewEncoder(schemas.IPFIX), time.Unix(1_700_000_000, 0)
	template := encoder.Templates(now)[0]
	data := func(id uint64) []byte {
		addr := netip.MustParseAddr("203.0.113.1")
		return encoder.Encode(now, []schemas.Flow{{Bytes: id, SrcAddr: addr, DstAddr: addr}})[0]
	}
	add := func(stream, sequence uint64, payload []byte) {
		d := schemas.Datagram{Time: schemas.At(now), Source: netip.MustParseAddrPort("192.0.2.1:9"), Stream: stream, Sequence: sequence, Payload: payload}
		log = append(log, &kgo.Record{Offset: int64(len(log)), Value: d.AppendRecord(nil)})
	}
	add(1, 1, data(100))
	add(1, 2, template)
	add(1, 3, data(101))
	add(1, 3, data(101))
	log = append(log, &kgo.Record{Offset: 4, Value: []byte("?")})
	add(3, 1, data(102)) // the collector has restarted
	add(1, 3, data(101))
	return log, []row{{100, 1}, {101, 2}, {102, 5}}
}

func TestTakeoverAtAnyOffsetGivesSameRows(t *testing.T) {
	f := factory(t, config.Default())
	log, all := logWithDuplicates()
	for checkpoint := range log {
		for takeover := checkpoint; takeover < len(log); takeover++ {
			old := f.New(func([]schemas.Flow) {})
			for _, r := range log[:checkpoint] {
				old.Record(t.Context(), r)
			}
			snapshot, err := old.marshal(0)
			if err != nil {
				t.Fatal(err)
			}
			var got []row
			p := f.New(func(flows []schemas.Flow) {
				for _, flow := range flows {
					got = append(got, row{flow.Bytes, flow.KafkaOffset})
				}
			})
			if err := p.Restore([][]byte{snapshot}); err != nil {
				t.Fatal(err)
			}
			for _, r := range log[checkpoint:takeover] {
				p.Skip(r)
			}
			for _, r := range log[takeover:] {
				p.Record(t.Context(), r)
			}
			p.Flush(t.Context())
			want := slices.DeleteFunc(slices.Clone(all), func(r row) bool { return r.offset < int64(takeover) })
			if !slices.Equal(got, want) {
				t.Errorf("checkpoint at %d, takeover at %d: rows %v, want %v", checkpoint, takeover, got, want)
			}
		}
	}
}

func TestPositionsAreBounded(t *testing.T) {
	seen := positions{}
	var d schemas.Datagram
	for d.Stream = 1; d.Stream <= maxPositions+10; d.Stream++ {
		d.Time++
		seen.advance(&d, maxPositions)
	}
	d.Stream--
	if len(seen) > maxPositions || seen.advance(&d, maxPositions) {
		t.Errorf("%d positions are kept, or the latest is not among them", len(seen))
	}
}

func FuzzSnapshot(f *testing.F) {
	processors := factory(f, config.Default())
	p := processors.New(nil)
	log, _ := logWithDuplicates()
	for _, r := range log {
		p.Skip(r)
	}
	snapshot, _ := p.marshal(0)
	f.Add(snapshot)
	f.Fuzz(func(t *testing.T, b []byte) {
		p := processors.New(nil)
		if p.Restore([][]byte{b}) != nil {
			return
		}
		if again, err := p.marshal(0); err != nil || p.Restore([][]byte{again}) != nil {
			t.Error("an accepted snapshot cannot be written and read again")
		}
	})
}

func TestNATEventsCarryTheirOffsetsAndSkipYieldsNone(t *testing.T) {
	f, now := factory(t, config.Default()), time.Unix(1_700_000_000, 0)
	var log []*kgo.Record
	for port := range uint16(3) {
		d := schemas.Datagram{Time: schemas.At(now), Source: netip.MustParseAddrPort("192.0.2.1:9")}
		d.Payload = flowgen.NewEncoder(schemas.IPFIX).EncodeNAT(now, []schemas.NATEvent{{Kind: schemas.NATPortBlock, PortStart: port + 1}})[0]
		log = append(log, &kgo.Record{Offset: int64(port), Value: d.AppendRecord(nil)})
	}
	var got []row
	p := f.New(func(flows []schemas.Flow) { t.Errorf("events gave the flows %+v", flows) })
	p.OnNAT = func(events []schemas.NATEvent) {
		for _, e := range events {
			got = append(got, row{uint64(e.PortStart), e.KafkaOffset})
		}
	}
	p.Skip(log[0])
	p.Record(t.Context(), log[1])
	p.Record(t.Context(), log[2])
	if p.Flush(t.Context()); !slices.Equal(got, []row{{2, 1}, {3, 2}}) {
		t.Errorf("the events are %v", got)
	}
}

func TestDivideMemoryLimitsAllPartitionsTogether(t *testing.T) {
	const partitions = 256
	f, now := factory(t, config.Default()), time.Unix(1_700_000_000, 0)
	p := f.New(nil)
	p.DivideMemory(partitions)
	d := schemas.Datagram{Time: schemas.At(now), Payload: flowgen.NewEncoder(schemas.IPFIX).Templates(now)[0]}
	for i := range 2000 {
		d.Source = netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), 9)
		p.Datagram(t.Context(), &d)
	}
	const exporterBytes = 4000 // at least, with its two templates
	if kept := len(p.Exporters()); kept == 0 || kept*exporterBytes*partitions > int(p.settings.Decode.Memory) {
		t.Errorf("one of %d partitions keeps %d exporters", partitions, kept)
	}
}
