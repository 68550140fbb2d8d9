package batch

import (
	"bytes"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/schemas"
)

// The clickhouse package's tests read every column back from a real server.

func sample(n int) []schemas.Flow {
	flows, port := make([]schemas.Flow, n), &schemas.Interface{Name: "et-0/0/1", Speed: 100_000}
	for i := range flows {
		flows[i] = schemas.Flow{
			Time: schemas.Timestamp(i+1) * 1e9, Site: "ams", SrcMAC: schemas.MAC(i), InInterface: port,
			NextHop: netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}), MPLSLabels: []uint32{uint32(i)},
			DstAttributes: &schemas.Attributes{ASPath: []uint32{174, uint32(i)}, Communities: []schemas.Community{schemas.Community(i)}},
			Custom:        []schemas.CustomValue{{Bytes: []byte("video")}},
		}
	}
	return flows
}

func newBatch(t *testing.T) *Flows {
	columns, err := schemas.FlowColumns([]schemas.CustomColumn{{Name: "app", Kind: schemas.CustomText}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return NewFlows(columns)
}

func encode(b *Flows) (encoded []byte) {
	for _, c := range b.Block() {
		encoded = append(encoded, slices.Concat(c.Data...)...)
	}
	return encoded
}

func TestAppendAllocatesNothingOnceGrown(t *testing.T) {
	b, flows := newBatch(t), sample(1000)
	if n := testing.AllocsPerRun(5, func() { b.Reset(); b.Append(flows) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestAppendKeepsTheRowsOfAColumnThatStartsWithZeros(t *testing.T) {
	b, flows := newBatch(t), sample(3*chunkFlows)
	for i := range flows {
		flows[i].SrcPortNAT, flows[i].SrcAddrNAT = 9, netip.MustParseAddr("2001:db8::9")
	}
	b.Append(flows) // leaves other values in the memory that is reused
	b.Reset()
	flows = sample(3 * chunkFlows)
	const row = chunkFlows + 5
	flows[row].SrcPortNAT, flows[row].SrcAddrNAT = 0x0102, netip.MustParseAddr("1.2.3.4")
	b.Append(flows)
	block := b.Block()
	for name, value := range map[string][]byte{"src_port_nat": {2, 1}, "src_addr_nat": {10: 255, 255, 1, 2, 3, 4}} {
		want := make([]byte, len(flows)*len(value))
		copy(want[row*len(value):], value)
		i := slices.IndexFunc(block, func(c Column) bool { return c.Name == name })
		if i < 0 || !bytes.Equal(block[i].Data[0], want) {
			t.Errorf("%s is missing, or is not zero around its one value", name)
		}
	}
}

func TestAppendCopiesWhatTheCallerReuses(t *testing.T) {
	b, flows := newBatch(t), sample(100)
	b.Append(flows)
	want := encode(b)
	for i := range flows {
		f := &flows[i]
		f.DstAttributes.ASPath[0], f.DstAttributes.Communities[0], f.MPLSLabels[0], f.Custom[0].Bytes[0] = 9, 9, 9, 9
		*f = schemas.Flow{}
	}
	if !bytes.Equal(encode(b), want) {
		t.Error("the block changed with the flows")
	}
}

func TestNewFlowsRefusesAColumnThatItCannotReadByOffset(t *testing.T) {
	p, c := newProbe(), schemas.Column{Name: "extra"}
	for want, value := range map[string]any{
		"computes a value": new(p.flow.Bytes * 8),
		"behind a pointer": &p.flow.DstAttributes.Origin,
	} {
		t.Run(want, func(t *testing.T) {
			defer func() {
				if message, _ := recover().(string); !strings.Contains(message, "column extra") || !strings.Contains(message, want) {
					t.Errorf("the panic is %q", message)
				}
			}()
			new(Flows).newEncoder(c, p.locate(c, value), value)
		})
	}
}
