package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirflow/weir/schemas"
)

// ClickHouse says where ClickHouse is, and how long it keeps rows.
type ClickHouse struct {
	Addresses      []string  `koanf:"addresses" doc:"Servers, as host:port of the native protocol, tried in order. Without a cluster, they must all lead to one server. Empty means the embedded engine."`
	EmbeddedListen string    `koanf:"embedded_listen" doc:"Where the embedded engine listens. It has no TLS, so this must be a loopback address."`
	EmbeddedBinary string    `koanf:"embedded_binary" doc:"A clickhouse program, 26.7 or later, to run as the embedded engine. Empty takes one from PATH, or else fetches chDB."`
	Database       string    `koanf:"database" doc:"The database that holds the tables."`
	Username       string    `koanf:"username" doc:"The ClickHouse user. The embedded engine has its own."`
	Password       Secret    `koanf:"password" doc:"That user's password."`
	TLS            TLS       `koanf:"tls"`
	Compression    string    `koanf:"compression" doc:"How inserts are compressed: none or lz4. lz4 sends fewer bytes, and takes more of a worker's CPU."`
	Cluster        string    `koanf:"cluster" doc:"A cluster in the servers' remote_servers, over which the tables are spread. Empty means one server."`
	Retention      Retention `koanf:"retention"`
}

// Retention is how long each table keeps its rows.
type Retention struct {
	Flows     time.Duration `koanf:"flows" doc:"How long single flows are kept. For each retention key, 0 means for ever, and the default applies only to a new table. To shorten a retention, run weir migrate --delete-older-data."`
	Flows1m   time.Duration `koanf:"flows_1m" doc:"How long the 1-minute rollup is kept."`
	Flows5m   time.Duration `koanf:"flows_5m" doc:"How long the 5-minute rollup is kept. The default covers 13 months of billing."`
	Flows1h   time.Duration `koanf:"flows_1h" doc:"How long the hourly rollup is kept."`
	Routes    time.Duration `koanf:"routes" doc:"How long route changes are kept."`
	NATEvents time.Duration `koanf:"nat_events" doc:"How long NAT events are kept, and so how far back weir nat can answer."`
}

// byKey returns the fields by their keys, which are the names of tables.
func (r *Retention) byKey() map[string]*time.Duration {
	keys := map[string]*time.Duration{}
	for field, v := range reflect.ValueOf(r).Elem().Fields() {
		keys[field.Tag.Get("koanf")] = v.Addr().Interface().(*time.Duration)
	}
	return keys
}

// Of returns the time for a table, and the key that sets it. A table without a
// key has its declared time.
func (r Retention) Of(t schemas.Table) (_ time.Duration, key string) {
	switch t.Name {
	case schemas.TableBMPSessions:
		t.Name = schemas.TableRoutes
	case schemas.TableInterfaceCounters, schemas.TableExporterHealth:
		t.Name = "flows_5m"
	}
	if d := r.byKey()[t.Name]; d != nil {
		return *d, retentionPrefix + t.Name
	}
	return t.Retention, ""
}

const retentionPrefix = "clickhouse.retention."

var minutesPattern = regexp.MustCompile(`^\s*([0-9.]+)\s*[mM]\s*$`)

// checkRetentionUnit refuses a table's retention in minutes, which is how people write months.
func checkRetentionUnit(key, text string) error {
	if m := minutesPattern.FindStringSubmatch(text); m != nil && strings.HasPrefix(key, retentionPrefix) {
		n, _ := strconv.ParseFloat(m[1], 64) // parseDuration reports a bad number
		return fmt.Errorf("%s would be minutes, not months; for %s months write %.0fd, or give a short time in hours", text, m[1], math.Ceil(n*365.25/12))
	}
	return nil
}

func defaultClickHouse() ClickHouse {
	c := ClickHouse{
		EmbeddedListen: "127.0.0.1:9000",
		Database:       "weir",
		Username:       "default",
		Compression:    "none",
	}
	keys := c.Retention.byKey()
	for _, t := range schemas.Tables() {
		if d := keys[t.Name]; d != nil {
			*d = t.Retention
		}
	}
	return c
}

// Embedded reports whether `weir up` runs the engine itself.
func (c *ClickHouse) Embedded() bool { return len(c.Addresses) == 0 }

// Servers returns the addresses to dial, in order.
func (c *ClickHouse) Servers() []string {
	if c.Embedded() {
		return []string{c.EmbeddedListen}
	}
	return c.Addresses
}

var (
	databasePattern = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)
	clusterPattern  = regexp.MustCompile(`^[A-Za-z0-9_.-]*$`)
)

// CheckDatabase reports a name that cannot be a database's, under the key or flag that gave it.
func CheckDatabase(key, name string) error {
	return require(databasePattern.MatchString(name), key, "%q must be 1 to 64 letters, digits or underscores, and not start with a digit", name)
}

func (c *ClickHouse) validate() error {
	return errors.Join(
		c.Retention.validate(),
		addresses("clickhouse.addresses", c.Addresses...),
		addresses("clickhouse.embedded_listen", c.EmbeddedListen),
		CheckDatabase("clickhouse.database", c.Database),
		c.TLS.validate("clickhouse.tls"),
		oneOf("clickhouse.compression", &c.Compression, "none", "lz4"),
		require(clusterPattern.MatchString(c.Cluster), "clickhouse.cluster", "%q must be letters, digits, dots, dashes or underscores", c.Cluster),
		require(c.Cluster == "" || !c.Embedded(), "clickhouse.cluster", "needs clickhouse.addresses, because the embedded engine is one server"),
	)
}

func (r *Retention) validate() (err error) {
	keys := r.byKey()
	for _, table := range slices.Sorted(maps.Keys(keys)) {
		// The upper bound keeps a row's expiry within ClickHouse's DateTime, which ends in 2106.
		d := *keys[table]
		err = errors.Join(err, require(d == 0 || d >= time.Hour && d <= 20*365*24*time.Hour, retentionPrefix+table,
			"%v must be from 1h to 20 years, or 0 to keep rows for ever", d))
	}
	return err
}
