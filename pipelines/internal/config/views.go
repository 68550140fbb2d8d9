package config

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/internal/timeparse"
)

// View is a saved view that the config declares.
type View struct {
	Name    string   `koanf:"name" doc:"Its name."`
	URL     string   `koanf:"url" doc:"Its page, as the browser shows it or from the page's name on, such as explore?by=dst_as&from=24h."`
	Tenants []string `koanf:"tenants" doc:"The tenants who have it, or * for all. With none, the operators have it."`
}

// Dashboard is one that the config declares.
type Dashboard struct {
	Name     string   `koanf:"name" doc:"Its name."`
	From     string   `koanf:"from" doc:"The start of its time range, such as 24h. Empty means 6h."`
	Settings string   `koanf:"settings" doc:"Other parameters of its URL, such as refresh=1m&tz=Europe/Berlin."`
	Panels   []Panel  `koanf:"panels" doc:"Its graphs."`
	Tenants  []string `koanf:"tenants" doc:"The tenants who have it, or * for all. With none, the operators have it."`
}

// Panel is one of a dashboard's graphs.
type Panel struct {
	Title string `koanf:"title" doc:"Its title."`
	URL   string `koanf:"url" doc:"A URL of the Explore page. With from in it, the panel has a time range of its own."`
}

const allTenants = "*"

// declaration is an entry of console.views or console.dashboards.
type declaration struct {
	savedview.Content
	key     string
	tenants []string
}

func (d declaration) isFor(tenant string) bool {
	if tenant == "" {
		return len(d.tenants) == 0
	}
	return slices.ContainsFunc(d.tenants, func(name string) bool { return name == allTenants || strings.EqualFold(name, tenant) })
}

func (c *Console) declarations() (all []declaration) {
	for i, v := range c.Views {
		all = append(all, declaration{savedview.Content{Kind: savedview.KindView, Name: v.Name, URL: v.URL}, fmt.Sprintf("console.views[%d]", i), v.Tenants})
	}
	for i, d := range c.Dashboards {
		content := savedview.Content{Kind: savedview.KindDashboard, Name: d.Name, URL: "views?" + strings.TrimPrefix(d.Settings, "?")}
		if d.From != "" {
			content.URL += "&from=" + url.QueryEscape(d.From)
		}
		for _, p := range d.Panels {
			content.Panels = append(content.Panels, savedview.Panel(p))
		}
		all = append(all, declaration{content, fmt.Sprintf("console.dashboards[%d]", i), d.Tenants})
	}
	return all
}

// Declared returns the views and dashboards of a tenant or, for "", of the operators.
func (c *Console) Declared(tenant string) (declared []savedview.Content) {
	for _, d := range c.declarations() {
		if d.isFor(tenant) {
			content, _ := d.Clean() // validateViews has checked it
			declared = append(declared, content)
		}
	}
	return declared
}

func (c *Config) validateViews() error {
	errs := []error{each("console.dashboards", c.Console.Dashboards, func(d *Dashboard, key string) (err error) {
		if d.From != "" {
			_, err = timeparse.Time(d.From, time.Now())
		}
		return errors.Join(require(err == nil, key+".from", "%v", err), require(len(d.Panels) > 0, key+".panels", "give at least one, with a title and a url"))
	})}
	columns, badColumns := c.Enrich.Columns() // enrich reports that
	tenants := []string{""}
	for _, t := range c.Console.Tenants {
		tenants = append(tenants, t.Name)
	}
	taken := map[[3]string]bool{}
	for _, d := range c.Console.declarations() {
		content, err := d.Clean()
		if err != nil {
			errs = append(errs, fmt.Errorf("%s.%w", d.key, err))
			continue
		}
		if badColumns == nil {
			err := content.Check(columns)
			errs = append(errs, require(err == nil, d.key, "%v", err))
		}
		for _, name := range d.tenants {
			known := name == allTenants || slices.ContainsFunc(tenants[1:], func(t string) bool { return strings.EqualFold(t, name) })
			errs = append(errs, require(known, d.key+".tenants", "%q is not in console.tenants", name))
		}
		repeated := false
		for _, tenant := range tenants {
			if key := [3]string{tenant, d.Kind, strings.ToLower(content.Name)}; d.isFor(tenant) {
				repeated, taken[key] = repeated || taken[key], true
			}
		}
		errs = append(errs, require(!repeated, d.key+".name", "%q is used twice", d.Name))
	}
	return errors.Join(errs...)
}
