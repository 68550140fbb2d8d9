package rib

import (
	"net/netip"

	"github.com/weirflow/weir/enrich/rib/internal/search"
	"github.com/weirflow/weir/enrich/rib/internal/shard"
	"github.com/weirflow/weir/schemas"
)

// VRF says what routers do not tell of a VRF.
type VRF struct {
	// Flows of these exporters that give this name or id are in the VRF. No
	// Exporters means all. The first entry that fits holds, by name before id.
	Exporters netip.Prefix
	Name      string
	ID        uint32

	RD      schemas.RD            // 0 if BGP shows its routes as the global table
	Imports []schemas.RouteTarget // by default, those that it exports
}

// vrfConfig is Config.VRFs, made quick to search.
type vrfConfig struct {
	byName  map[string][]VRF
	byID    map[uint32][]VRF
	imports map[schemas.RD]shard.Targets
}

func newVRFConfig(all []VRF) vrfConfig {
	c := vrfConfig{map[string][]VRF{}, map[uint32][]VRF{}, map[schemas.RD]shard.Targets{}}
	for _, v := range all {
		if v.Name != "" {
			c.byName[v.Name] = append(c.byName[v.Name], v)
		}
		if v.ID != 0 {
			c.byID[v.ID] = append(c.byID[v.ID], v)
		}
		if rd := v.RD.Canonical(); len(v.Imports) > 0 {
			c.imports[rd] = shard.NewTargets(append(c.imports[rd].List(), v.Imports...))
		}
	}
	return c
}

func (c *vrfConfig) find(exporter netip.Addr, v schemas.VRF) *VRF {
	for _, entries := range [...][]VRF{c.byName[v.Name], c.byID[v.ID]} {
		for i := range entries {
			if e := &entries[i]; !e.Exporters.IsValid() || e.Exporters.Contains(exporter.Unmap()) {
				return e
			}
		}
	}
	return nil
}

// table is the routes that an address is looked up in. Zero is the global table.
type table struct {
	rd   schemas.RD
	kind search.Table
}

// vrfQuery is what finding a VRF's table depends on.
type vrfQuery struct {
	exporter netip.Addr
	own      *shard.View // the exporter's router, or nil
	time     schemas.Timestamp
	v6       bool
}

// tables returns the tables of a flow's two addresses, by the rule of
// Flow.SrcVRF. It gives each of the flow's VRFs the name or distinguisher that
// the exporter left out.
func (c *vrfConfig) tables(f *schemas.Flow, q vrfQuery) (src, dst table) {
	in, out := schemas.VRF{ID: f.InVRF, RD: f.InRD, Name: f.InVRFName}, schemas.VRF{ID: f.OutVRF, RD: f.OutRD, Name: f.OutVRFName}
	same := in == out
	if src = c.table(&in, q); same {
		out, dst = in, src
	} else {
		dst = c.table(&out, q)
	}
	f.InRD, f.InVRFName, f.OutRD, f.OutVRFName = in.RD, in.Name, out.RD, out.Name
	switch {
	case src == table{} || src.kind == search.NumberedVRF && in.ID == out.ID:
		return dst, dst
	case dst == table{} || dst.kind == search.NumberedVRF && in.ID == out.ID:
		return src, src
	}
	return src, dst
}

// table finds a VRF's table, and completes v.
func (c *vrfConfig) table(v *schemas.VRF, q vrfQuery) table {
	if len(c.byName)+len(c.byID) > 0 {
		if entry := c.find(q.exporter, *v); entry != nil {
			if v.Name == "" {
				v.Name = entry.Name
			}
			v.RD = either(v.RD, entry.RD)
			return table{rd: entry.RD}
		}
	}
	if v.IsGlobal() {
		return table{}
	}
	var named shard.Instance
	if q.own != nil && v.Name == "" {
		v.Name = q.own.VRFName(v.RD, q.time)
	} else if q.own != nil {
		named = q.own.Named(v.Name, q.v6, q.time)
	}
	switch {
	case named.Local && named.RD != v.RD:
		return table{named.RD, search.LocalVRF}
	case v.RD != 0 || named.RD != 0:
		v.RD = either(v.RD, named.RD)
		return table{rd: v.RD}
	case v.Name != "":
		return table{kind: search.UnknownVRF}
	}
	return table{kind: search.NumberedVRF}
}
