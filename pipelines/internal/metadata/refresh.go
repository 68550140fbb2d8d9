package metadata

import (
	"errors"
	"reflect"
	"slices"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
	"github.com/weirflow/weir/schemas"
)

var asSources = map[string]schemas.RouteSource{
	"route": schemas.RouteRouter, "flow": schemas.RouteFlow, "networks": schemas.RouteNetworks, "geoip": schemas.RouteGeoIP,
}

// refresh rebuilds the parts of the snapshot whose settings, files or lists
// have changed. It returns the errors of the files that cannot be read.
func (m *Service) refresh() error {
	c, old := &m.live.Current().Enrich, m.settings
	m.settings = c
	changed := m.files.refresh(c)
	if listed := m.listed(&c.Inventory); c != old || !slices.Equal(listed, m.inventoryLists) {
		if err := m.applySettings(c, old, listed); err != nil {
			return err
		}
	}
	if changed.lookups {
		var lookups []*enrich.Lookup
		for _, table := range m.files.lookups {
			if table.value.Lookup != nil {
				lookups = append(lookups, table.value.Lookup)
			}
		}
		m.update(func(k *enrich.Knowledge) { k.Lookups = lookups })
	}
	if changed.geo {
		m.update(func(k *enrich.Knowledge) { k.Geo = m.files.geo.value })
	}
	if m.fetched.asNamesChanged.Swap(false) || changed.geo || changed.asNames || old != nil && c.ASNamesURL != old.ASNamesURL {
		m.mergeASNames(c)
	}
	if m.fetched.listsChanged.Swap(false) || changed.networks || old == nil || (c != old && !reflect.DeepEqual(c.Networks, old.Networks)) {
		index := m.indexNetworks(&c.Networks)
		m.update(func(k *enrich.Knowledge) { k.Networks = index })
	}
	errs := m.files.errs(c)
	if old != nil {
		m.reportFiles(errs)
	}
	return errors.Join(errs...)
}

// applySettings keeps the classifier and the static inventories while their
// settings stay the same, so that enrichers keep what they have worked out.
func (m *Service) applySettings(c, old *config.Enrich, listed []*inventory) (err error) {
	current := m.snapshot.Load()
	classifier, inventories := current.Classifier, current.Inventories
	if old == nil || !reflect.DeepEqual(c.Classifiers, old.Classifiers) {
		if classifier, err = c.Classifiers.Compile(); err != nil {
			return err
		}
	}
	if old == nil || !reflect.DeepEqual(c.Exporters, old.Exporters) || !slices.Equal(c.MetadataOrder, old.MetadataOrder) || !slices.Equal(listed, m.inventoryLists) {
		inventories, m.inventoryLists = m.inventories(c, listed), listed
	}
	var order []schemas.RouteSource
	for _, name := range c.ASOrder {
		order = append(order, asSources[name])
	}
	var addresses []int
	for i, column := range c.CustomColumns() {
		if column.Kind == schemas.CustomAddress {
			addresses = append(addresses, i)
		}
	}
	m.update(func(k *enrich.Knowledge) {
		k.Classifier, k.Inventories, k.ASOrder = classifier, inventories, order
		k.IPv4Bits, k.IPv6Bits, k.CustomAddresses = c.Truncate.IPv4, c.Truncate.IPv6, addresses
	})
	return nil
}

// indexNetworks returns nil if there are none, which spares workers the lookups.
func (m *Service) indexNetworks(c *config.Networks) *enrich.Networks {
	var lists [][]enrich.NetworkEntry
	for _, source := range c.Sources {
		lists = append(lists, m.fetched.list(sourceKey(kindList, source.URL)))
	}
	for _, path := range c.Files {
		lists = append(lists, m.files.networks[path].value)
	}
	var own []enrich.NetworkEntry
	for _, n := range c.Prefixes {
		vrf, rd := netlist.VRF(n.VRF)
		own = append(own, listRow{n.Prefix.Prefix, n.Name, n.Role, n.Site, n.Tenant, uint32(n.ASN), vrf, uint64(rd)}.entry())
	}
	lists = append(lists, m.fetched.list(storeKey), own)
	m.networkLists.Store(&lists)
	if !slices.ContainsFunc(lists, func(list []enrich.NetworkEntry) bool { return len(list) > 0 }) {
		return nil
	}
	return enrich.NewNetworks(lists...)
}

func (m *Service) reportFiles(errs []error) {
	var found []status.Problem
	for _, err := range errs {
		found = append(found, status.Problem{
			Subject: "files of " + m.kafka.ClientID,
			What:    "A file cannot be read, so its last good data stays: " + err.Error(),
			Advice:  "Correct the file. It is read again when it changes.",
		})
	}
	m.setProblems("files", found...)
}
