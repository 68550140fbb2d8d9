package schemas_test

import (
	"fmt"
	"log"
	"net/netip"

	"github.com/weirflow/weir/schemas"
)

// A consumer of TopicFlows parses each record's value. Package ingest decodes the payload.
func ExampleDatagram_ParseRecord() {
	sent := schemas.Datagram{Site: "ams", Source: netip.MustParseAddrPort("192.0.2.1:50000"), Payload: []byte{0, 10}}
	value := sent.AppendRecord(nil)

	var d schemas.Datagram
	if err := d.ParseRecord(value); err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Site, d.Source.Addr(), len(d.Payload), "bytes")
	// Output: ams 192.0.2.1 2 bytes
}
