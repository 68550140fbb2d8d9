package netlist

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// InventoryRow describes exporters, and one of their interfaces if it has an Index. Its JSON is stored in Kafka.
type InventoryRow struct {
	Subnet netip.Prefix `json:"subnet"`
	Site   string       `json:"site,omitempty"`
	Name   string       `json:"name,omitempty"`
	Group  string       `json:"group,omitempty"`
	Role   string       `json:"role,omitempty"`
	Region string       `json:"region,omitempty"`
	Tenant string       `json:"tenant,omitempty"`

	Index        uint32 `json:"if_index,omitempty"`
	IfName       string `json:"if_name,omitempty"`
	Description  string `json:"description,omitempty"`
	Speed        uint32 `json:"speed,omitempty"`
	Boundary     string `json:"boundary,omitempty"`
	Connectivity string `json:"connectivity,omitempty"`
	Provider     string `json:"provider,omitempty"`
}

// The places of an inventory's columns. Those before ifIndex are the exporter's.
const (
	exporterAddress = iota
	collectorSite
	exporterName
	exporterGroup
	exporterRole
	exporterRegion
	exporterTenant
	ifIndex
	ifName
	ifDescription
	ifSpeed
	ifBoundary
	ifConnectivity
	ifProvider
	eitherName
)

// An inventory's own site is where a router stands, which need not be the site that collects its flows.
var inventoryColumns = []column{
	exporterAddress: {"exporter", "exporteraddress", "exporterip", "exportersubnet", "subnet", "primaryip", "address", "ip", "ipaddress", "router"},
	collectorSite:   {"collector_site", "collectorsite"},
	exporterName:    {"exporter_name", "exportername", "hostname", "sysname", "routername", "devicename"},
	exporterGroup:   {"group", "exportergroup"},
	exporterRole:    {"role", "exporterrole", "devicerole"},
	exporterRegion:  {"region", "exporterregion"},
	exporterTenant:  {"tenant", "exportertenant"},
	ifIndex:         {"if_index", "ifindex", "index", "interfaceindex", "snmpindex"},
	ifName:          {"if_name", "ifname", "interfacename", "interface"},
	ifDescription:   {"description", "ifdescription", "ifalias", "interfacedescription"},
	ifSpeed:         {"speed", "ifspeed", "ifhighspeed", "speedmbps", "speedmbits"},
	ifBoundary:      {"boundary", "ifboundary"},
	ifConnectivity:  {"connectivity", "ifconnectivity"},
	ifProvider:      {"provider", "ifprovider"},
	eitherName:      {"name"},
}

var inventoryLists = regexp.MustCompile(`^(results|data|items|exporters|devices|routers)$`)

// Inventory reads a list of exporters and interfaces in CSV or JSON. It also returns the link
// to the list's next page, if it has one. An error starts with name and the line.
func Inventory(name string, data []byte) (rows []InventoryRow, next string, err error) {
	r := &reader{name: name, columns: inventoryColumns, lists: inventoryLists, split: splitInterfaces}
	given := givenValues{}
	r.visit = func(v []string) error {
		// A bare name is the interface's, where that can have no other.
		if v[ifIndex] != "" && v[ifName] == "" && (r.header == nil || r.header.positions[ifName] < 0) {
			v[ifName] = v[eitherName]
		} else {
			v[exporterName] = cmp.Or(v[exporterName], v[eitherName])
		}
		row, err := inventoryRow(v)
		if rows = append(rows, row); err != nil {
			return err
		}
		return given.add(row, r.line)
	}
	if err := r.read(data); err != nil {
		return nil, "", err
	}
	return rows, r.next, nil
}

func inventoryRow(v []string) (row InventoryRow, err error) {
	row = InventoryRow{Site: v[collectorSite], Name: v[exporterName], Group: v[exporterGroup], Role: v[exporterRole], Region: v[exporterRegion], Tenant: v[exporterTenant]}
	if row.Subnet, err = textparse.Prefix(v[exporterAddress]); err != nil {
		return row, err
	}
	if own, err := netip.ParsePrefix(v[exporterAddress]); err == nil && own != own.Masked() { // an address, with the length of its link's prefix
		row.Subnet, _ = textparse.Prefix(own.Addr().String())
	}
	if v[ifIndex] == "" {
		if v[ifName]+v[ifSpeed]+v[ifBoundary]+v[ifConnectivity]+v[ifProvider] != "" {
			return row, errors.New("it describes an interface, but has no if_index; give the ifIndex that flows carry")
		}
		return row, nil
	}
	digits, err := textparse.Digits(v[ifIndex])
	if err != nil {
		return row, err
	}
	index, err := strconv.ParseUint(digits, 10, 32)
	if err != nil || index == 0 {
		return row, fmt.Errorf("%q is not an ifIndex, which is a number from 1", v[ifIndex])
	}
	row.Index, row.IfName, row.Description = uint32(index), v[ifName], v[ifDescription]
	row.Boundary, row.Connectivity, row.Provider = strings.ToLower(v[ifBoundary]), v[ifConnectivity], v[ifProvider]
	if !slices.Contains([]string{"", "external", "internal"}, row.Boundary) {
		return row, fmt.Errorf("the boundary %q is not external or internal", v[ifBoundary])
	}
	row.Speed, err = speedOf(v[ifSpeed])
	return row, err
}

var decimalComma = regexp.MustCompile(`^([0-9]+),([0-9]{1,2}([^0-9]|$))`)

func speedOf(text string) (uint32, error) {
	digits, err := textparse.Digits(text)
	if err != nil || text == "" {
		return 0, err
	}
	var speed config.Speed
	err = speed.UnmarshalText([]byte(decimalComma.ReplaceAllString(digits, "$1.$2")))
	return uint32(speed), err
}

// givenValues is what the rows so far have said, to refuse a list that contradicts itself.
type givenValues map[rowKey]rowValues

type rowKey struct {
	subnet netip.Prefix
	site   string
	index  uint32 // 0 for the exporter
}

type rowValues struct {
	values [6]string
	line   int
}

func (s givenValues) add(r InventoryRow, line int) error {
	record := func(index uint32, firstColumn int, values [6]string) error {
		key := rowKey{r.Subnet, r.Site, index}
		earlier := s[key]
		for i, value := range earlier.values {
			if value != "" && values[i] != "" && value != values[i] {
				return fmt.Errorf("its %s is %q, and the rows from line %d on gave it %q; correct one, or tell two exporters with one address apart by collector_site",
					inventoryColumns[firstColumn+i][0], values[i], earlier.line, value)
			}
			values[i] = cmp.Or(value, values[i])
		}
		s[key] = rowValues{values, cmp.Or(earlier.line, line)}
		return nil
	}
	if err := record(0, exporterName, [6]string{r.Name, r.Group, r.Role, r.Region, r.Tenant}); err != nil || r.Index == 0 {
		return err
	}
	speed := ""
	if r.Speed != 0 {
		speed = fmt.Sprint(r.Speed)
	}
	return record(r.Index, ifName, [6]string{r.IfName, r.Description, speed, r.Boundary, r.Connectivity, r.Provider})
}

// splitInterfaces makes rows of an exporter's object and of the interfaces within it,
// which are a list, or an object by ifIndex.
func splitInterfaces(exporter map[string]any) ([]map[string]any, error) {
	names, folded := fieldNames(exporter)
	at := slices.Index(folded, "interfaces")
	if at < 0 {
		return []map[string]any{exporter}, nil
	}
	var indexes []string
	items, isList := exporter[names[at]].([]any)
	if byIndex, ok := exporter[names[at]].(map[string]any); ok {
		for _, index := range slices.Sorted(maps.Keys(byIndex)) {
			indexes, items = append(indexes, index), append(items, byIndex[index])
		}
	} else if !isList { // such as their number
		return []map[string]any{exporter}, nil
	}
	delete(exporter, names[at])
	rows := []map[string]any{exporter}
	for i, item := range items {
		row, ok := item.(map[string]any)
		if !ok {
			return nil, errors.New("each of its interfaces must be an object with if_index")
		}
		if len(exporter) > 0 { // an interface's own address or role is not its exporter's
			maps.DeleteFunc(row, func(name string, _ any) bool {
				return slices.ContainsFunc(inventoryColumns[:ifIndex], func(c column) bool { return slices.Contains(c, fold(name)) })
			})
		}
		for _, c := range inventoryColumns[:exporterName] {
			if at := c.find(folded); at >= 0 {
				row[c[0]] = exporter[names[at]]
			}
		}
		if indexes != nil {
			row["ifindex"] = indexes[i]
		} else if _, own := fieldNames(row); inventoryColumns[ifIndex].find(own) < 0 {
			return nil, fmt.Errorf("its interface %d has no if_index; give the ifIndex that flows carry", i+1)
		}
		rows = append(rows, row)
	}
	return rows, nil
}
