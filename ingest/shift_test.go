package ingest_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/schemas"
)

func TestImportShiftMovesEveryTime(t *testing.T) {
	const shift = 25000 * time.Hour
	then, addr := time.Unix(1_700_000_000, 0), netip.MustParseAddr("192.0.2.1")
	sent := schemas.Flow{
		SrcAddr: addr, DstAddr: addr, Bytes: 100, Packets: 1,
		FlowStart: schemas.At(then.Add(-time.Minute)), FlowEnd: schemas.At(then.Add(-time.Second)),
	}
	for _, kind := range []schemas.FlowType{schemas.NetFlow5, schemas.NetFlow9, schemas.IPFIX} {
		decoder := ingest.NewDecoder(ingest.DecoderConfig{})
		var flows []schemas.Flow
		for _, payload := range flowgen.NewEncoder(kind).Encode(then, []schemas.Flow{sent}) {
			flows = decoder.Decode(flows, &schemas.Datagram{
				Time: schemas.At(then.Add(shift)), Shift: shift, Source: netip.AddrPortFrom(addr, 9), Payload: payload,
			})
		}
		if len(flows) != 1 || flows[0].FlowStart != sent.FlowStart.Add(shift) || flows[0].FlowEnd != sent.FlowEnd.Add(shift) {
			t.Errorf("%v: %+v", kind, flows)
		}
		if skew := decoder.Exporters()[0].ClockSkew; skew != 0 {
			t.Errorf("%v: a skew of %v", kind, skew)
		}
	}
}
