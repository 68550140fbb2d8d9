package api

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/schemas"
)

// parameter declares a query parameter, for both the parser and the OpenAPI document.
type parameter struct {
	name, doc string
	fallback  string
	choices   []string
	most      int64 // an integer's upper bound
	boolean   bool
	required  bool
}

const maxGroupColumns = 8

// request reads an endpoint's parameters. It remembers the first mistake, so
// that a handler can read them all and then check err once.
type request struct {
	declared []parameter
	values   url.Values
	columns  schemas.Columns
	now      time.Time
	err      error
}

func newRequest(e *endpoint, values url.Values, columns schemas.Columns, now time.Time) *request {
	r := &request{declared: e.allParameters(), values: values, columns: columns, now: now}
	var names []string
	for _, p := range r.declared {
		names = append(names, p.name)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(names, name) {
			r.fail(name, "there is no such parameter; %s takes %q", e.name, names)
		} else if len(values[name]) > 1 {
			r.fail(name, "it is given %d times", len(values[name]))
		}
	}
	return r
}

func (r *request) fail(name, format string, args ...any) {
	r.err = cmp.Or(r.err, query.Invalid(name, format, args...))
}

func (r *request) check(name string, err error) {
	if err != nil {
		r.fail(name, "%w", err)
	}
}

func (r *request) parameter(name string) parameter {
	return r.declared[slices.IndexFunc(r.declared, func(p parameter) bool { return p.name == name })]
}

func (r *request) text(name string) string {
	p := r.parameter(name)
	value := cmp.Or(strings.TrimSpace(r.values.Get(name)), p.fallback)
	switch {
	case value == "" && p.required:
		r.fail(name, "it is required")
	case value != "" && p.choices != nil:
		if value = strings.ToLower(value); !slices.Contains(p.choices, value) {
			r.fail(name, "%.40q is not one of %s", value, strings.Join(p.choices, ", "))
		}
	}
	return value
}

func (r *request) boolean(name string) bool {
	value, err := strconv.ParseBool(cmp.Or(r.text(name), "false"))
	if err != nil {
		r.fail(name, "%.40q is not true or false", r.text(name))
	}
	return value
}

func (r *request) integer(name string, least int64) int64 {
	n, err := strconv.ParseInt(r.text(name), 10, 64)
	if most := r.parameter(name).most; err != nil || n < least || n > most {
		r.fail(name, "%.40q is not a number from %d to %d", r.text(name), least, most)
	}
	return n
}

// moment reads a time, which is now if it is absent or in the future.
func (r *request) moment(name string) time.Time {
	t, err := timeparse.Time(cmp.Or(r.text(name), "now"), r.now)
	r.check(name, err)
	if t.After(r.now) {
		return r.now
	}
	return t
}

func (r *request) period(from, to string) query.Period {
	p := query.Period{From: max(0, r.moment(from).Unix()), To: r.moment(to).Unix()}
	if p.From >= p.To {
		r.fail(from, "the range must start before it ends, at %s UTC", r.moment(to).Format(time.DateTime))
	}
	return p
}

// step reads whole seconds, or 0 if absent.
func (r *request) step() int64 {
	if r.text("step") == "" {
		return 0
	}
	d, err := timeparse.Duration(r.text("step"))
	r.check("step", err)
	if d < time.Second || d%time.Second != 0 || d > 366*24*time.Hour {
		r.fail("step", "it must be whole seconds, from 1s to a year")
	}
	return int64(d / time.Second)
}

func (r *request) filter() filter.Filter {
	f, err := filter.Parse(r.values.Get("filter"), r.columns) // not trimmed, so that an error's place is right
	r.check("filter", err)
	return f
}

func (r *request) groupColumns() []*schemas.Column {
	names := strings.Fields(strings.ReplaceAll(r.text("by"), ",", " "))
	if len(names) > maxGroupColumns {
		r.fail("by", "it takes at most %d columns", maxGroupColumns)
		return nil
	}
	var by []*schemas.Column
	for _, name := range names {
		c, err := filter.FindColumn(name, r.columns)
		switch {
		case err != nil:
			r.check("by", err)
		case !query.CanGroup(c):
			r.fail("by", "traffic cannot be grouped by %s, which is a time", c.Name)
		case !slices.Contains(by, c):
			by = append(by, c)
		}
	}
	return by
}

// address reads an address, or a prefix's first. It is not valid if absent.
func (r *request) address(name string) netip.Addr {
	if r.text(name) == "" {
		return netip.Addr{}
	}
	prefix, err := textparse.Prefix(r.text(name))
	r.check(name, err)
	return prefix.Addr()
}

// selection reads the parameters in selecting.
func (r *request) selection() query.Traffic {
	return query.Traffic{Period: r.period("from", "to"), Filter: r.filter(), Count: query.Count(r.text("count")), By: r.groupColumns()}
}

// traffic reads the parameters in selecting and measuring.
func (r *request) traffic() query.Traffic {
	t := r.selection()
	t.Unit, t.Spread, t.Raw = query.Unit(r.text("unit")), r.boolean("spread"), r.boolean("raw")
	return t
}
