// Package savedview has the rules for the console's saved views and dashboards:
// what they hold, and who may see and change them. docs/reference/views.md is its manual.
package savedview

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weirflow/weir/internal/pages"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/schemas"
)

// The kinds of Content.
const (
	KindView      = "view"
	KindDashboard = "dashboard"
)

// The limits of one view or dashboard.
const (
	maxNameLength = 100
	maxPanels     = 20       // they load at once, so they must fit in a tenant's queue
	maxSize       = 64 << 10 // holds the longest filter, with every byte escaped
)

// Content is a view or a dashboard. Its URLs' parameters are kept without being
// understood, so a page can gain options.
type Content struct {
	Kind   string  `json:"kind" enum:"view,dashboard"`
	Name   string  `json:"name"`
	URL    string  `json:"url" doc:"Relative to the console. A dashboard's holds its time range and other settings."`
	Panels []Panel `json:"panels" doc:"A dashboard's graphs."`
}

// Panel is one of a dashboard's graphs.
type Panel struct {
	Title string `json:"title"`
	URL   string `json:"url" doc:"Of the Explore page. With no from, the panel has the dashboard's time range."`
}

// Clean checks c, and returns it as it is stored. An error is a *query.InputError.
func (c Content) Clean() (_ Content, err error) {
	if len(c.Panels) > maxPanels {
		return c, query.Invalid("panels", "a dashboard can have at most %d panels; start another", maxPanels)
	}
	if c.Name, err = cleanName(c.Name); err != nil {
		return c, query.Invalid("name", "%w", err)
	}
	page := ""
	switch {
	case c.Kind == KindDashboard:
		if page = "views"; c.URL == "" {
			c.URL = page
		}
	case len(c.Panels) > 0:
		return c, query.Invalid("panels", "only a dashboard has panels; set kind to %s", KindDashboard)
	}
	if c.URL, err = cleanURL(c.URL, page); err != nil {
		return c, query.Invalid("url", "%w", err)
	}
	c.Panels = slices.Clone(c.Panels)
	for i := range c.Panels {
		p := &c.Panels[i]
		if p.Title, err = cleanName(p.Title); err != nil {
			return c, query.Invalid("panels", "the title of panel %d: %w", i+1, err)
		}
		if p.URL, err = cleanURL(p.URL, "explore"); err != nil {
			return c, query.Invalid("panels", "the url of panel %d: %w", i+1, err)
		}
	}
	if size := c.size(); size > maxSize {
		return c, query.Invalid("url", "the %s takes %d bytes, and the limit is %d; shorten its filters", c.Kind, size, maxSize)
	}
	return c, nil
}

func (c Content) size() int {
	size := len(c.Name) + len(c.URL)
	for _, p := range c.Panels {
		size += len(p.Title) + len(p.URL)
	}
	return size
}

// Check returns the first mistake in the queries of a clean Content: in a filter on any page, or in
// how Explore groups, ranks or measures. Other parameters are the page's own, and are not checked.
func (c Content) Check(columns schemas.Columns) error {
	for _, p := range append([]Panel{{URL: c.URL}}, c.Panels...) {
		page, parameters, _ := strings.Cut(p.URL, "?")
		values, _ := url.ParseQuery(parameters) // Clean wrote it
		for _, text := range values["filter"] {
			if _, err := filter.Parse(text, columns); err != nil {
				return fmt.Errorf("the filter %.60q is wrong: %w", text, err)
			}
		}
		if page != "./explore" {
			continue
		}
		maps.DeleteFunc(values, func(name string, _ []string) bool { return !slices.Contains(exploreChoices, name) })
		if values.Get("by") == "none" { // the page's word for no grouping
			values.Del("by")
		}
		r := request.New("explore", request.Series, values, columns, time.Now())
		if r.Series(); r.Err() != nil {
			return fmt.Errorf("the URL %.80q has a mistake in %w", p.URL, r.Err())
		}
	}
	return nil
}

// exploreChoices are parameters that the Explore page passes on to the API as they are.
var exploreChoices = []string{"by", "rank", "unit", "count", "step", "compare"}

func cleanName(name string) (string, error) {
	switch name = strings.TrimSpace(name); {
	case name == "":
		return "", errors.New("it is required")
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return "", fmt.Errorf("%.40q must be one line of UTF-8 text", name)
	case utf8.RuneCountInString(name) > maxNameLength:
		return "", fmt.Errorf("it can have at most %d characters", maxNameLength)
	}
	return name, nil
}

// cleanURL takes a page's URL, whole or from any part of its path, and returns one that can only
// lead to this console. Parameters alone are Explore's. If only is not empty, it must be that page.
func cleanURL(text, only string) (string, error) {
	text = strings.TrimSpace(text)
	path, parameters, _ := strings.Cut(text, "?")
	if strings.Contains(path, "=") {
		path, parameters = cmp.Or(only, "explore"), text
	}
	page := path[strings.LastIndexByte(path, '/')+1:]
	switch {
	case text == "":
		return "", errors.New("it is required; copy it from the browser, as in explore?by=dst_as")
	case only != "" && page != only:
		return "", fmt.Errorf("%.40q must be of the page %s", text, only)
	case !slices.Contains(pages.Paths, page):
		return "", fmt.Errorf("the console has no page %.40q; copy the URL from the browser", page)
	}
	values, err := url.ParseQuery(parameters)
	if err != nil {
		return "", fmt.Errorf("%w; write %% as %%25 and ; as %%3B, or copy the URL from the browser", err)
	}
	values.Del("page") // a place in a list of flows is soon out of date
	return strings.TrimSuffix("./"+page+"?"+values.Encode(), "?"), nil
}

// ParsePanels reads a JSON list of panels. An error is a *query.InputError.
func ParsePanels(text string) (panels []Panel, err error) {
	if text == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), &panels); err != nil {
		return nil, query.Invalid("panels", `it must be JSON such as [{"title": "Top ASes", "url": "explore?by=dst_as"}]: %w`, err)
	}
	return panels, nil
}
