package metadata

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/metadata/fetch"
	"github.com/weirflow/weir/schemas"
)

// The kinds of document on the shelf. A key is the kind, a slash and the subject.
const (
	kindSNMP = "snmp" // a fetch.Device
	kindGNMI = "gnmi" // a fetch.Device
	kindList = "http" // a list of listRow
)

func deviceKey(kind string, id schemas.ExporterID) string {
	return kind + "/" + string(schemas.AppendKey(nil, id.Site, id.Addr))
}

// listKey hashes the URL, whose query may hold a token.
func listKey(url string) string { return fmt.Sprintf("%s/%x", kindList, sha256.Sum256([]byte(url))) }

// listRow is a network as it is stored in Kafka.
type listRow struct {
	Prefix netip.Prefix `json:"prefix"`
	Name   string       `json:"name,omitempty"`
	Role   string       `json:"role,omitempty"`
	Site   string       `json:"site,omitempty"`
	Tenant string       `json:"tenant,omitempty"`
	ASN    uint32       `json:"asn,omitempty"`
}

func toRows(entries []enrich.NetworkEntry) []listRow {
	rows := make([]listRow, len(entries))
	for i, e := range entries {
		rows[i] = listRow{e.Prefix, e.Name, e.Role, e.Site, e.Tenant, e.ASN}
	}
	return rows
}

func (r listRow) entry() enrich.NetworkEntry {
	return enrich.NetworkEntry{
		Prefix: r.Prefix, ASN: r.ASN,
		Network: schemas.Network{Name: r.Name, Role: r.Role, Site: r.Site, Tenant: r.Tenant},
	}
}

// learned is what has come from Kafka.
type learned struct {
	devices      sync.Map    // a shelf key to *enrich.Inventory
	lists        sync.Map    // a shelf key, or storeKey, to []enrich.NetworkEntry
	listsChanged atomic.Bool // since the networks were last indexed
}

func (l *learned) device(kind string, id schemas.ExporterID) *enrich.Inventory {
	value, _ := l.devices.Load(deviceKey(kind, id))
	inventory, _ := value.(*enrich.Inventory)
	return inventory
}

func (l *learned) list(key string) []enrich.NetworkEntry {
	value, _ := l.lists.Load(key)
	entries, _ := value.([]enrich.NetworkEntry)
	return entries
}

func (l *learned) setList(key string, entries []enrich.NetworkEntry) {
	l.lists.Store(key, entries)
	l.listsChanged.Store(true)
}

// receive takes a document from the shelf. It leaves alone kinds that a newer release may add.
func (b *Base) receive(key string, decode func(any) error) error {
	switch kind, _, _ := strings.Cut(key, "/"); kind {
	case kindSNMP, kindGNMI:
		var device fetch.Device
		if err := decode(&device); err != nil {
			return err
		}
		inventory := &enrich.Inventory{Exporter: schemas.ExporterInfo{Name: device.Name}, Interfaces: map[uint32]schemas.Interface{}}
		for index, i := range device.Interfaces {
			inventory.Interfaces[index] = schemas.Interface{Name: i.Name, Description: i.Description, Speed: i.Speed}
		}
		b.learned.devices.Store(key, inventory)
		b.update(func(*enrich.Knowledge) {}) // a new snapshot makes enrichers ask again
	case kindList:
		var rows []listRow
		if err := decode(&rows); err != nil {
			return err
		}
		entries := make([]enrich.NetworkEntry, len(rows))
		for i, row := range rows {
			entries[i] = row.entry()
		}
		b.learned.setList(key, entries)
	}
	return nil
}
