// Package netlist reads lists of networks, AS names and exporters, and lookup tables, from
// CSV or JSON, as spreadsheets, scripts and NetBox write them, and fetches them over HTTP.
package netlist

import (
	"bytes"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/schemas"
)

var (
	asnColumn      = column{"asn", "as", "asnumber", "autonomoussystemnumber"}
	networkColumns = []column{
		{"prefix", "network", "subnet", "cidr", "ipprefix", "ipv4prefix", "ipv6prefix"},
		{"name", "description"},
		{"role"},
		{"site", "scope"},
		{"tenant"},
		asnColumn,
		{"vrf", "vrfname", "routinginstance"},
		{"rd", "routedistinguisher", "vrfrd"},
		{"status"},
	}
)

// Networks reads a list of networks in CSV or JSON, without those that are not in use. It also
// returns the link to the list's next page, if it has one. An error starts with name and the line.
func Networks(name string, data []byte) (entries []enrich.NetworkEntry, next string, err error) {
	entries = make([]enrich.NetworkEntry, 0, min(maxRows, bytes.Count(data, []byte("/")), bytes.Count(data, []byte("\n")))) // exact for CSV
	next, err = read(name, data, networkColumns, func(row []string) error {
		prefix, err := textparse.Prefix(row[0])
		if err != nil {
			return err
		}
		asn, err := textparse.ASN(row[5])
		if err != nil {
			return err
		}
		vrf, rd, err := vrfOf(row[6], row[7])
		if inUse(row[8]) {
			entries = append(entries, enrich.NetworkEntry{
				Prefix: prefix, ASN: asn, VRF: vrf, RD: rd, Network: schemas.Network{Name: row[1], Role: row[2], Site: row[3], Tenant: row[4]},
			})
		}
		return err
	})
	if err != nil {
		return nil, "", err
	}
	return entries, next, nil
}
