package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Enrich sets where a flow's context comes from.
type Enrich struct {
	Exporters     []Exporter     `koanf:"exporters" doc:"Settings for exporters, by subnet. Each value comes from the longest matching subnet that sets it."`
	Inventory     Inventory      `koanf:"inventory"`
	Sampling      []Sampling     `koanf:"sampling" doc:"Sampling rates for exporters, by subnet. Each value comes from the longest matching subnet that sets it."`
	MetadataOrder []string       `koanf:"metadata_order" doc:"Sources of exporter and interface names, descriptions and speeds: static (enrich.exporters, then enrich.inventory), options, snmp and gnmi. Each value comes from the first that has it."`
	SNMP          SNMP           `koanf:"snmp"`
	GNMI          GNMI           `koanf:"gnmi"`
	Classifiers   Classifiers    `koanf:"classifiers"`
	Networks      Networks       `koanf:"networks"`
	GeoIP         GeoIP          `koanf:"geoip"`
	RPKI          RPKI           `koanf:"rpki"`
	ASOrder       []string       `koanf:"as_order" doc:"Sources of an address's AS number: route, flow, networks and geoip. The first that has one wins."`
	ASNamesFile   string         `koanf:"as_names_file" doc:"A CSV or JSON file with asn and name. Its names replace all others."`
	ASNamesURL    string         `koanf:"as_names_url" doc:"A list of AS names to fetch each day, such as https://ftp.ripe.net/ripe/asnames/asn.txt. Its names replace the built-in ones and those of the GeoIP files."`
	Truncate      Truncate       `koanf:"truncate"`
	Custom        []CustomColumn `koanf:"custom_columns" doc:"New columns, each filled from a NetFlow v9 or IPFIX field."`
	Lookups       []Lookup       `koanf:"lookups" doc:"Tables that give flows new columns, by the values of other columns. They apply in order."`

	DisabledColumns []string `koanf:"disabled_columns" doc:"Columns of the flows table to leave empty."`
}

// GeoIP names the databases of places and AS numbers.
type GeoIP struct {
	Files []string `koanf:"files" doc:"MaxMind or IPinfo mmdb files. Each value comes from the first that has it. A file is read again when it changes."`
}

// Truncate hides the host part of addresses.
type Truncate struct {
	IPv4 int `koanf:"ipv4" doc:"How many leading bits of a flow's IPv4 addresses are stored."`
	IPv6 int `koanf:"ipv6" doc:"How many leading bits of a flow's IPv6 addresses are stored."`
}

// CustomColumn maps a field to a column of its own.
type CustomColumn struct {
	Name       string `koanf:"name" doc:"The column's name: lower-case letters, digits and underscores."`
	Enterprise uint32 `koanf:"enterprise" doc:"The field's private enterprise number. 0 for IANA and NetFlow v9 fields."`
	Field      uint16 `koanf:"field" doc:"The field's number."`
	Type       string `koanf:"type" doc:"The column's type: number, text or address. Empty means number."`
}

func defaultEnrich() Enrich {
	return Enrich{
		MetadataOrder: []string{"static", "options", "snmp", "gnmi"},
		SNMP:          SNMP{Interval: 10 * time.Minute, CounterInterval: time.Minute, Timeout: 3 * time.Second},
		GNMI:          GNMI{Interval: 10 * time.Minute, CounterInterval: time.Minute, Timeout: 30 * time.Second},
		RPKI:          RPKI{MaxFileAge: 24 * time.Hour},
		ASOrder:       []string{"route", "flow", "networks", "geoip"},
		Truncate:      Truncate{IPv4: 32, IPv6: 128},
	}
}

// CustomColumns returns the configured columns, in their order: FieldColumns, then those of the lookup tables.
func (e *Enrich) CustomColumns() []schemas.CustomColumn { return e.ColumnsBefore(len(e.Lookups)) }

// Columns returns the columns of the flows table, as these settings have them.
func (e *Enrich) Columns() (schemas.Columns, error) {
	return schemas.FlowColumns(e.CustomColumns(), e.DisabledColumns)
}

// FieldColumns returns the columns that a decoder fills.
func (e *Enrich) FieldColumns() []schemas.CustomColumn {
	var columns []schemas.CustomColumn
	for _, c := range e.Custom {
		kind := schemas.CustomKind(c.Type)
		if kind == "" {
			kind = schemas.CustomNumber
		}
		columns = append(columns, schemas.CustomColumn{Name: c.Name, Enterprise: c.Enterprise, Field: c.Field, Kind: kind})
	}
	return columns
}

func (e *Enrich) validate() error {
	e.GeoIP.Files = distinct(e.GeoIP.Files, filepath.Clean)
	return errors.Join(
		each("enrich.exporters", e.Exporters, (*Exporter).validate),
		e.Inventory.validate(),
		each("enrich.sampling", e.Sampling, (*Sampling).validate),
		someOf("enrich.metadata_order", e.MetadataOrder, "static", "options", "snmp", "gnmi"),
		e.SNMP.validate(),
		e.GNMI.validate(),
		e.Classifiers.validate(),
		e.Networks.validate(),
		e.RPKI.validate(),
		unless(e.ASNamesURL == "", webURLWithoutUser("enrich.as_names_url", e.ASNamesURL, "download the list yourself, and set enrich.as_names_file")),
		someOf("enrich.as_order", e.ASOrder, "route", "flow", "networks", "geoip"),
		require(e.Truncate.IPv4 >= 1 && e.Truncate.IPv4 <= 32, "enrich.truncate.ipv4", "%d must be from 1 to 32", e.Truncate.IPv4),
		require(e.Truncate.IPv6 >= 1 && e.Truncate.IPv6 <= 128, "enrich.truncate.ipv6", "%d must be from 1 to 128", e.Truncate.IPv6),
		e.validateColumns(),
	)
}

func (e *Enrich) validateColumns() error {
	err := each("enrich.custom_columns", e.Custom, func(c *CustomColumn, key string) error {
		return errors.Join(
			require(c.Field > 0, key+".field", "give the field's number"),
			optionalOneOf(key+".type", &c.Type, "number", "text", "address"),
		)
	})
	if err != nil {
		return err
	}
	if _, err := schemas.FlowColumns(e.FieldColumns(), nil); err != nil {
		return fmt.Errorf("enrich.custom_columns: %w", err)
	}
	if err := e.validateLookups(); err != nil {
		return err
	}
	_, err = e.Columns()
	return require(err == nil, "enrich.disabled_columns", "%v", err)
}
