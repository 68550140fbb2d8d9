package query

import (
	"net/netip"
	"strings"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// Cell is a column's value.
type Cell struct {
	Value string `json:"value" doc:"As a filter takes it. Empty if unknown."`
	Name  string `json:"name,omitempty" doc:"The name of an AS, protocol, port or exporter, or the names of TCP flags."`
}

// Group is the traffic that has the same values in some columns.
type Group struct {
	Key    []Cell `json:"key" doc:"One value for each column grouped by. Empty for the rest, and for a total."`
	Other  bool   `json:"other" doc:"True for the rest: all groups below the top ones, as one."`
	Filter string `json:"filter" doc:"A filter that selects this group."`
}

// asText returns SQL that writes a value of the column for readable.
func asText(c *schemas.Column, value string) string {
	if c.Kind == schemas.KindNumberList || c.Kind == schemas.KindTextList {
		return "arrayStringConcat(" + value + ", ' ')"
	}
	return "CAST(" + value + " AS String)"
}

// readable turns what asText wrote into what people type.
func readable(c *schemas.Column, text string) string {
	if c.Kind != schemas.KindAddress {
		return text
	}
	if text = address(text); text != "" && filter.Cuts(c) {
		return filter.Network(c, netip.MustParseAddr(text)).String() // address has checked it
	}
	return text
}

// address unmaps an address that ClickHouse wrote. The unknown one is empty.
func address(text string) string {
	addr, err := netip.ParseAddr(text)
	if err != nil || addr == netip.IPv6Unspecified() {
		return ""
	}
	return addr.Unmap().String()
}

func newGroup(by []*schemas.Column, key []string) Group {
	var g Group
	var terms []string
	for i, c := range by {
		value := readable(c, key[i])
		g.Key, terms = append(g.Key, Cell{Value: value}), append(terms, equals(c, value))
	}
	g.Filter = strings.Join(terms, " and ")
	return g
}

// equals writes the filter that a column has a value.
func equals(c *schemas.Column, value string) string {
	switch {
	case filter.Cuts(c):
		return filter.StoredName(c.Name) + " in " + filter.Quote(value)
	case c.Kind == schemas.KindNumberList || c.Kind == schemas.KindTextList:
		return c.Name + ` = "` + value + `"` // the quotes say that the whole list is meant
	}
	return c.Name + " = " + filter.Quote(value)
}
