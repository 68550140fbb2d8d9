package rib_test

import (
	"fmt"
	"log"
	"net/netip"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/schemas"
)

// Each flow gets the route that held when it was received.
func Example() {
	noon := schemas.At(time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC))
	edge := netip.MustParseAddr("192.0.2.1")

	routes := rib.New(rib.Config{})
	router, err := routes.Router(schemas.RouterID{Addr: edge})
	if err != nil {
		log.Fatal(err)
	}
	router.Opened(noon)
	for hour, path := range [][]uint32{{64496, 64500}, {64497, 64511, 64500}} {
		err := router.Apply(&schemas.RouteUpdate{ // as an ingest.BMPParser emits them
			Time: noon.Add(time.Duration(hour) * time.Hour), Action: schemas.Announce,
			Peer: schemas.Peer{Type: schemas.LocRIBPeer}, RIB: schemas.LocRIB, Family: schemas.IPv4Unicast,
			Routes:     []schemas.NLRI{{Prefix: netip.MustParsePrefix("203.0.113.0/24")}},
			Attributes: &schemas.Attributes{ASPath: path},
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	router.Publish()

	target := netip.MustParseAddr("203.0.113.9")
	flows := []schemas.Flow{
		{Time: noon.Add(30 * time.Minute), Exporter: edge, DstAddr: target},
		{Time: noon.Add(90 * time.Minute), Exporter: edge, DstAddr: target},
	}
	routes.NewReader().Enrich(flows)
	for _, f := range flows {
		fmt.Println(f.Time.Time().Format(time.Kitchen), f.DstPrefix, f.DstAttributes.ASPath)
	}
	// Output:
	// 12:30PM 203.0.113.0/24 [64496 64500]
	// 1:30PM 203.0.113.0/24 [64497 64511 64500]
}
