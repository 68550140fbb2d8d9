package ingest_test

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

func ExampleDecoder() {
	ipfix := []byte{
		0, 10, 0, 52, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, // the header
		0, 2, 0, 20, 1, 0, 0, 3, 0, 8, 0, 4, 0, 12, 0, 4, 0, 1, 0, 4, // a template: source, destination, bytes
		1, 0, 0, 16, 198, 51, 100, 7, 203, 0, 113, 9, 0, 0, 5, 220, // a record
	}
	decoder := ingest.NewDecoder(ingest.DecoderConfig{OnProblem: func(p ingest.Problem) { fmt.Println(p.Err) }})
	flows := decoder.Decode(nil, &schemas.Datagram{
		Time: schemas.At(time.Now()), Source: netip.MustParseAddrPort("192.0.2.1:50000"), Payload: ipfix,
	})
	for _, f := range flows {
		fmt.Println(f.Exporter, "saw", f.Bytes, "bytes from", f.SrcAddr, "to", f.DstAddr)
	}
	// Output: 192.0.2.1 saw 1500 bytes from 198.51.100.7 to 203.0.113.9
}
