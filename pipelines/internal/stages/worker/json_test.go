package worker

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"

	"github.com/weirflow/weir/schemas"
)

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

func TestJSONEncoderMatchesAppendJSON(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	interfaces := []*schemas.Interface{nil}
	for i := range 2 * maxCached {
		interfaces = append(interfaces, &schemas.Interface{Name: fmt.Sprint("et-", i), Description: `"Zürich"`, Speed: uint32(i)})
	}
	networks := []*schemas.Network{nil, {}, {Name: "a"}, {Tenant: "b"}}
	exporters := []*schemas.ExporterInfo{nil, {Name: "edge"}, {Role: "core"}}
	addrs := []netip.Addr{{}, netip.MustParseAddr("192.0.2.1")}
	custom := []schemas.CustomColumn{{Name: "kafka_own", Field: 1, Kind: schemas.CustomNumber}}
	for _, disabled := range [][]string{nil, {"flow_start", "flow_end", "site", "in_if", "in_if_speed", "src_city"}} {
		columns, err := schemas.FlowColumns(custom, disabled)
		if err != nil {
			t.Fatal(err)
		}
		encoder := newJSONEncoder(columns)
		for range 3 * maxCached {
			f := &schemas.Flow{
				Time: schemas.Timestamp(rng.IntN(2)), Site: pick(rng, "", "ams"), Exporter: pick(rng, addrs...), Sender: pick(rng, addrs...),
				Type: pick(rng, schemas.IPFIX, schemas.SFlow5), Bytes: rng.Uint64(), InIf: rng.Uint32(), OutIf: rng.Uint32(),
				InInterface: pick(rng, interfaces...), OutInterface: pick(rng, interfaces...), ExporterInfo: pick(rng, exporters...),
				SrcNetwork: pick(rng, networks...), DstNetwork: pick(rng, networks...),
				KafkaPartition: rng.Int32N(2), KafkaOffset: rng.Int64N(2), Custom: []schemas.CustomValue{{Number: rng.Uint64()}},
			}
			if got, want := encoder.append([]byte("x"), f), columns.AppendJSON([]byte("x"), f); string(got) != string(want) {
				t.Fatalf("got  %s\nwant %s", got, want)
			}
		}
	}
}
