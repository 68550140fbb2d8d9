package lookingglass

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/enrich/rib"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/schemas"
)

// exporter is a source of flows, with the name that may tie it to a router.
type exporter struct {
	Site string     `ch:"Site"`
	Addr netip.Addr `ch:"Addr"`
	Name string     `ch:"Name"`
}

func (e exporter) id() schemas.ExporterID { return schemas.ExporterID{Site: e.Site, Addr: e.Addr} }

// matches reports whether a query names the exporter. A name may lack its domain.
func (e exporter) matches(q *routeview.Query) bool {
	if q.Site != "" && e.Site != q.Site {
		return false
	}
	if q.Exporter.IsValid() {
		return e.Addr == q.Exporter.Unmap()
	}
	name, asked := strings.ToLower(e.Name)+".", strings.ToLower(q.ExporterName)+"."
	return strings.HasPrefix(name, asked) || strings.HasPrefix(asked, name) && e.Name != ""
}

func selectExporters(ctx context.Context, store *clickhouse.Store, sql string) (all []exporter, err error) {
	err = store.Conn().Select(ctx, &all, sql)
	for i := range all {
		all[i].Site, all[i].Addr = strings.TrimSuffix(all[i].Site, schemas.ImportSuffix), storedAddr(all[i].Addr)
	}
	return all, clickhouse.Explain(err)
}

// exportersSQL selects the exporters that sent flows in a time, each with its last name.
func exportersSQL(from, to time.Time) string {
	return fmt.Sprintf("SELECT toString(site) AS Site, toIPv6(toString(exporter)) AS Addr, toString(argMax(exporter_name, (exporter_name != '', time))) AS Name "+
		"FROM flows_1h WHERE time BETWEEN %s AND %s GROUP BY site, exporter ORDER BY Site, Addr", timeSQL(from), timeSQL(to))
}

const routersSQL = "SELECT toString(site) AS Site, router AS Addr, toString(argMax(name, (name != '', time))) AS Name FROM bmp_sessions GROUP BY site, router ORDER BY Site, Addr"

// findExporter returns the exporter that a query names. One that has sent no flows is accepted
// if it is a router, or matches one.
func (s *snapshot) findExporter(ctx context.Context, store *clickhouse.Store, q *routeview.Query, ownSite string) (exporter, error) {
	asked := exporter{Site: cmp.Or(q.Site, ownSite), Addr: q.Exporter.Unmap()}
	text := q.ExporterName
	if q.Exporter.IsValid() {
		text = q.Exporter.String()
	}
	for _, sql := range []string{exportersSQL(q.At.Add(-24*time.Hour), q.At), routersSQL, exportersSQL(time.Unix(0, 0), time.Now())} {
		all, err := selectExporters(ctx, store, sql)
		if err != nil {
			return asked, err
		}
		all = slices.DeleteFunc(all, func(e exporter) bool { return !e.matches(q) })
		all = slices.CompactFunc(all, func(a, b exporter) bool { return a.id() == b.id() }) // a router, and a capture of it
		exact := func(e exporter) bool { return e.id() == asked.id() || e.Name != "" && e.Name == q.ExporterName }
		if slices.ContainsFunc(all, exact) {
			all = slices.DeleteFunc(all, func(e exporter) bool { return !exact(e) })
		}
		if len(all) == 1 {
			return all[0], nil
		}
		if len(all) > 1 {
			return asked, routeview.Invalid("exporter", "%.60q matches %d exporters, such as %v at %s and %v at %s; give the address and the site",
				text, len(all), all[0].Addr, all[0].Site, all[1].Addr, all[1].Site)
		}
	}
	if s.rib.Explain(rib.Query{Exporter: asked.id(), Imported: s.imported}).Match != rib.NoMatch {
		return asked, nil
	}
	return asked, routeview.Invalid("exporter", "no exporter or router is known as %.60q; `weir status` and the System page list them", text)
}

// hasExporterWithoutRouter reports whether flows of that time came from an exporter that matches no router.
func (s *snapshot) hasExporterWithoutRouter(ctx context.Context, store *clickhouse.Store) (bool, error) {
	all, err := selectExporters(ctx, store, exportersSQL(s.at.Time().Add(-2*time.Hour), s.at.Time()))
	return slices.ContainsFunc(all, func(e exporter) bool {
		return s.rib.Explain(rib.Query{Exporter: e.id(), Name: e.Name, Imported: s.imported}).Match == rib.NoMatch
	}), err
}
