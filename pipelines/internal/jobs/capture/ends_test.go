package capture

import (
	"net/netip"
	"testing"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

func TestImportEndsTheWaitForASampler(t *testing.T) {
	t.Parallel()
	template, data := []byte{0, 2, 0, 16, 1, 0, 0, 2, 0, 1, 0, 3, 0, 48, 0, 1}, []byte{1, 0, 0, 8, 0, 0, 100, 3} // 100 bytes, by sampler 3
	message := append(append(append([]byte{0, 10, 0, 40}, make([]byte, 12)...), template...), data...)
	s := site{rt.NewBroker(t)}
	rt.Must(t, s.run(ImportOptions{}, save(t, pcapgen.File(pcapgen.Packet{Time: longAgo, Data: pcapgen.UDP(netip.MustParseAddrPort("192.0.2.1:9"), message)}))))

	var flows []schemas.Flow
	decoder := ingest.NewDecoder(ingest.DecoderConfig{AwaitRates: true, OnProblem: func(p ingest.Problem) { t.Error(p.Err) }})
	for _, value := range s.records() {
		var d schemas.Datagram
		rt.Must(t, d.ParseRecord([]byte(value)))
		flows = decoder.Decode(flows, &d)
	}
	if len(flows) != 1 || flows[0].Bytes != 100 {
		t.Errorf("the import yields %+v", flows)
	}
}
