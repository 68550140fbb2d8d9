package metadata

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
	"github.com/weirflow/weir/schemas"
)

// inventory is one file or source of enrich.inventory. It never changes.
type inventory struct {
	exporters map[config.Scope]*enrich.Inventory
	lengths   []int // of the subnets, the longest first
}

func newInventory(rows []netlist.InventoryRow) *inventory {
	v := &inventory{exporters: map[config.Scope]*enrich.Inventory{}}
	for _, r := range rows {
		scope := config.Scope{Subnet: config.Subnet{Prefix: r.Subnet}, Site: r.Site}
		if v.exporters[scope] == nil {
			v.exporters[scope], v.lengths = &enrich.Inventory{Interfaces: map[uint32]schemas.Interface{}}, append(v.lengths, r.Subnet.Bits())
		}
		e, in := &v.exporters[scope].Exporter, v.exporters[scope].Interfaces[r.Index]
		*e = schemas.ExporterInfo{
			Name: cmp.Or(r.Name, e.Name), Group: cmp.Or(r.Group, e.Group), Role: cmp.Or(r.Role, e.Role),
			Region: cmp.Or(r.Region, e.Region), Tenant: cmp.Or(r.Tenant, e.Tenant),
		}
		if r.Index != 0 {
			v.exporters[scope].Interfaces[r.Index] = schemas.Interface{
				Name: cmp.Or(r.IfName, in.Name), Description: cmp.Or(r.Description, in.Description), Speed: cmp.Or(r.Speed, in.Speed),
				Boundary: cmp.Or(r.Boundary, in.Boundary), Connectivity: cmp.Or(r.Connectivity, in.Connectivity), Provider: cmp.Or(r.Provider, in.Provider),
			}
		}
	}
	slices.SortFunc(v.lengths, func(a, b int) int { return b - a })
	v.lengths = slices.Clone(slices.Compact(v.lengths))
	return v
}

// appendCovering appends what the inventory says of an exporter, the most specific first.
func (v *inventory) appendCovering(found []*enrich.Inventory, id schemas.ExporterID) []*enrich.Inventory {
	for _, bits := range v.lengths {
		subnet := config.Subnet{Prefix: netip.PrefixFrom(id.Addr, bits).Masked()}
		for _, site := range [...]string{id.Site, ""} {
			if e := v.exporters[config.Scope{Subnet: subnet, Site: site}]; e != nil {
				found = append(found, e)
			}
		}
	}
	return found
}

// String counts some columns, so that one with a misspelt header shows.
func (v *inventory) String() string {
	named, interfaces, with := 0, 0, map[string]int{}
	for _, e := range v.exporters {
		if interfaces += len(e.Interfaces); e.Exporter.Name != "" {
			named++
		}
		for _, in := range e.Interfaces {
			for column, set := range map[string]bool{
				"name": in.Name != "", "description": in.Description != "", "speed": in.Speed != 0, "boundary": in.Boundary != "", "provider": in.Provider != "",
			} {
				if set {
					with[column]++
				}
			}
		}
	}
	return fmt.Sprintf("%d exporters (%d with name) and %d interfaces (%d with name, %d with description, %d with speed, %d with boundary, %d with provider)",
		len(v.exporters), named, interfaces, with["name"], with["description"], with["speed"], with["boundary"], with["provider"])
}

func readInventory(paths ...string) (*inventory, error) {
	rows, err := readList("enrich.inventory", paths[0], netlist.Inventory)
	return newInventory(rows), err
}

// listed returns the files and sources that have been read, the most trusted first.
func (m *Service) listed(c *config.Inventory) (found []*inventory) {
	for _, source := range c.Sources {
		found = append(found, m.fetched.inventory(sourceKey(kindInventory, source.URL)))
	}
	for _, path := range c.Files {
		found = append(found, m.files.inventories[path].value)
	}
	slices.Reverse(found)
	return slices.DeleteFunc(found, func(v *inventory) bool { return v == nil })
}

type staticInventory struct {
	config.Scope
	inventory *enrich.Inventory
}

var fromFlows = &enrich.Inventory{FromFlows: true}

func (m *Service) inventories(c *config.Enrich, listed []*inventory) func(schemas.ExporterID) []*enrich.Inventory {
	var static []staticInventory
	for _, e := range c.Exporters {
		static = append(static, staticInventory{e.Scope, inventoryOf(e)})
	}
	order := c.MetadataOrder
	return func(id schemas.ExporterID) (found []*enrich.Inventory) {
		for _, kind := range order {
			switch kind {
			case "static":
				for _, s := range config.Covering(static, id.Site, id.Addr) {
					found = append(found, s.inventory)
				}
				for _, list := range listed {
					found = list.appendCovering(found, id)
				}
			case "options":
				found = append(found, fromFlows)
			default:
				if polled := m.fetched.device(kind, id); polled != nil {
					found = append(found, polled)
				}
			}
		}
		return found
	}
}

func inventoryOf(e config.Exporter) *enrich.Inventory {
	inventory := &enrich.Inventory{
		Exporter:   schemas.ExporterInfo{Name: e.Name, Group: e.Group, Role: e.Role, Region: e.Region, Tenant: e.Tenant},
		Interfaces: map[uint32]schemas.Interface{},
	}
	for _, i := range e.Interfaces {
		inventory.Interfaces[i.Index] = schemas.Interface{
			Name: i.Name, Description: i.Description, Speed: uint32(i.Speed),
			Boundary: i.Boundary, Connectivity: i.Connectivity, Provider: i.Provider,
		}
	}
	return inventory
}
