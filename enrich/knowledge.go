// Package enrich gives flows their context: the names and classes of exporters
// and interfaces, the operator's networks, places and AS numbers. Routes are the
// job of package rib.
//
// All that is known is an immutable Knowledge, which its owner replaces as a
// whole. An Enricher reads it without locks, and never waits for a poll.
package enrich

import "github.com/weirflow/weir/schemas"

// Inventory is what one source says of an exporter. It never changes once shared.
type Inventory struct {
	Exporter   schemas.ExporterInfo
	Interfaces map[uint32]schemas.Interface // by ifIndex

	// FromFlows makes the Inventory stand for what the decoder has put in each
	// flow, from the exporter's options records.
	FromFlows bool
}

// Knowledge is all that is known at one moment. Any field may be left zero.
type Knowledge struct {
	// Inventories returns an exporter's, the most trusted first. While it returns
	// the same pointers, the exporter's interfaces are not classified again.
	Inventories func(schemas.ExporterID) []*Inventory
	Classifier  *Classifier
	Networks    *Networks
	Geo         *Geo
	Lookups     []*Lookup // applied in order, so one may be keyed by the columns of another

	// ASOrder lists the sources of an AS number, the most trusted first, from
	// RouteRouter (any router's route), RouteFlow, RouteNetworks and RouteGeoIP.
	ASOrder []schemas.RouteSource

	// IPv4Bits and IPv6Bits are how much of an address is kept. Zero keeps all.
	IPv4Bits, IPv6Bits int

	// CustomAddresses lists the indexes of Flow.Custom that hold addresses, to truncate them too.
	CustomAddresses []int
}

// Source is an Enricher's link to the owner of the Knowledge. Its methods must not block.
type Source interface {
	// Knowledge returns what is known now.
	Knowledge() *Knowledge

	// Seen says that an exporter sends flows. It is called for the first, then
	// about once a second, and when one has an interface that no Inventory lists.
	Seen(id schemas.ExporterID, unlistedInterface bool)
}

// Describe returns an exporter's name and classes, given what its flows report.
func (k *Knowledge) Describe(id schemas.ExporterID, reported schemas.ExporterInfo) schemas.ExporterInfo {
	x := exporter{id: id}
	x.learn(k, &reported)
	return *x.info
}
