package metadata

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
	"github.com/weirflow/weir/schemas"
)

// The kinds of document in the cache. A key is the kind, a slash and the subject.
const (
	kindSNMP = "snmp" // a device.Device
	kindGNMI = "gnmi" // a device.Device
	kindList = "http" // a list of listRow

	kindASNames   = "as_names"  // an object of names by number
	kindInventory = "inventory" // a list of netlist.InventoryRow
)

func deviceKey(kind string, id schemas.ExporterID) string {
	return kind + "/" + string(schemas.AppendKey(nil, id.Site, id.Addr))
}

// sourceKey hashes the URL, whose query may hold a token.
func sourceKey(kind, url string) string {
	return fmt.Sprintf("%s/%x", kind, sha256.Sum256([]byte(url)))
}

// listRow is a network as it is stored in Kafka.
type listRow struct {
	Prefix netip.Prefix `json:"prefix"`
	Name   string       `json:"name,omitempty"`
	Role   string       `json:"role,omitempty"`
	Site   string       `json:"site,omitempty"`
	Tenant string       `json:"tenant,omitempty"`
	ASN    uint32       `json:"asn,omitempty"`
	VRF    string       `json:"vrf,omitempty"`
	RD     uint64       `json:"rd,omitempty,string"`
}

func toRows(entries []enrich.NetworkEntry) []listRow {
	rows := make([]listRow, len(entries))
	for i, e := range entries {
		rows[i] = listRow{e.Prefix, e.Name, e.Role, e.Site, e.Tenant, e.ASN, e.VRF, uint64(e.RD)}
	}
	return rows
}

func (r listRow) entry() enrich.NetworkEntry {
	return enrich.NetworkEntry{
		Prefix: r.Prefix, ASN: r.ASN, VRF: r.VRF, RD: schemas.RD(r.RD),
		Network: schemas.Network{Name: r.Name, Role: r.Role, Site: r.Site, Tenant: r.Tenant},
	}
}

// fetched is what has come from Kafka.
type fetched struct {
	devices      sync.Map    // a cache key to *enrich.Inventory
	lists        sync.Map    // a cache key, or storeKey, to []enrich.NetworkEntry
	inventories  sync.Map    // a cache key to *inventory
	listsChanged atomic.Bool // since the networks were last indexed

	asNames        sync.Map // a cache key to map[uint32]string
	asNamesChanged atomic.Bool
}

func (l *fetched) device(kind string, id schemas.ExporterID) *enrich.Inventory {
	value, _ := l.devices.Load(deviceKey(kind, id))
	inventory, _ := value.(*enrich.Inventory)
	return inventory
}

func (l *fetched) inventory(key string) *inventory {
	value, _ := l.inventories.Load(key)
	found, _ := value.(*inventory)
	return found
}

func (l *fetched) list(key string) []enrich.NetworkEntry {
	value, _ := l.lists.Load(key)
	entries, _ := value.([]enrich.NetworkEntry)
	return entries
}

func (l *fetched) setList(key string, entries []enrich.NetworkEntry) {
	l.lists.Store(key, entries)
	l.listsChanged.Store(true)
}

// hasDevice reports whether the present snapshot has a poll's result.
func (m *Service) hasDevice(key string) bool {
	m.publish.Lock()
	defer m.publish.Unlock()
	_, found := m.fetched.devices.Load(key)
	return found
}

// receive takes a document from the cache. It leaves alone kinds that a newer release may add.
func (m *Service) receive(key string, decode func(any) error) error {
	switch kind, _, _ := strings.Cut(key, "/"); kind {
	case kindSNMP, kindGNMI:
		var polled device.Device
		if err := decode(&polled); err != nil {
			return err
		}
		inventory := &enrich.Inventory{Exporter: schemas.ExporterInfo{Name: polled.Name}, Interfaces: map[uint32]schemas.Interface{}}
		for index, i := range polled.Interfaces {
			inventory.Interfaces[index] = schemas.Interface{Name: i.Name, Description: i.Description, Speed: i.Speed}
		}
		m.update(func(*enrich.Knowledge) { m.fetched.devices.Store(key, inventory) }) // a new snapshot makes enrichers ask again
	case kindASNames:
		return m.receiveASNames(key, decode)
	case kindInventory:
		var rows []netlist.InventoryRow
		if err := decode(&rows); err != nil {
			return err
		}
		m.fetched.inventories.Store(key, newInventory(rows))
	case kindList:
		var rows []listRow
		if err := decode(&rows); err != nil {
			return err
		}
		entries := make([]enrich.NetworkEntry, len(rows))
		for i, row := range rows {
			entries[i] = row.entry()
		}
		m.fetched.setList(key, entries)
	}
	return nil
}
