package batch

import (
	"bytes"
	"net/netip"
	"slices"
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
