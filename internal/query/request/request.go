// Package request reads questions for the query engine from named parameters,
// which are a URL's or a command's flags.
package request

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
	"github.com/weirflow/weir/internal/query/calendar"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/schemas"
)

// Parameter declares a parameter, for both the parser and the OpenAPI document.
type Parameter struct {
	Name, Doc string
	Default   string
	Choices   []string
	Max       int64 // an integer's upper bound
	Boolean   bool
	Required  bool
}

const maxGroupColumns = 8

// Request reads a question's parameters. It remembers the first mistake, so
// that a handler can read them all and then check Err once.
type Request struct {
	Now time.Time

	declared []Parameter
	values   url.Values
	columns  schemas.Columns
	zone     *time.Location
	err      error
}

// New starts to read values for the question with this name.
func New(question string, declared []Parameter, values url.Values, columns schemas.Columns, now time.Time) *Request {
	r := &Request{declared: declared, values: values, columns: columns, Now: now}
	var names []string
	for _, p := range r.declared {
		names = append(names, p.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(names, name) {
			r.Fail(name, "there is no such parameter; %s takes %q", question, names)
		} else if len(values[name]) > 1 {
			r.Fail(name, "it is given %d times", len(values[name]))
		}
	}
	zone, err := timeparse.Zone(values.Get(Zone.Name))
	r.Check(Zone.Name, err)
	r.zone = cmp.Or(zone, time.UTC)
	return r
}

// Err returns the first mistake, as a *query.InputError.
func (r *Request) Err() error { return r.err }

// Raw returns a parameter as it was given.
func (r *Request) Raw(name string) string { return r.values.Get(name) }

// Fail records a mistake in a parameter.
func (r *Request) Fail(name, format string, args ...any) {
	r.err = cmp.Or(r.err, query.Invalid(name, format, args...))
}

// Check records an error, if there is one, as a mistake in a parameter.
func (r *Request) Check(name string, err error) {
	if err != nil {
		r.Fail(name, "%w", err)
	}
}

func (r *Request) parameter(name string) Parameter {
	return r.declared[slices.IndexFunc(r.declared, func(p Parameter) bool { return p.Name == name })]
}

// Text reads a parameter, or its default. A choice is in lower case.
func (r *Request) Text(name string) string {
	p := r.parameter(name)
	value := cmp.Or(strings.TrimSpace(r.values.Get(name)), p.Default)
	switch {
	case value == "" && p.Required:
		r.Fail(name, "it is required")
	case value != "" && p.Choices != nil:
		if value = strings.ToLower(value); !slices.Contains(p.Choices, value) {
			r.Fail(name, "%.40q is not one of %s", value, strings.Join(p.Choices, ", "))
		}
	}
	return value
}

// Boolean reads a parameter that is false if absent.
func (r *Request) Boolean(name string) bool {
	value, err := strconv.ParseBool(cmp.Or(r.Text(name), "false"))
	if err != nil {
		r.Fail(name, "%.40q is not true or false", r.Text(name))
	}
	return value
}

// Integer reads a number from least to the declared maximum.
func (r *Request) Integer(name string, least int64) int64 {
	n, err := strconv.ParseInt(r.Text(name), 10, 64)
	if most := r.parameter(name).Max; err != nil || n < least || n > most {
		r.Fail(name, "%.40q is not a number from %d to %d", r.Text(name), least, most)
	}
	return n
}

// Time reads a time, which is now if it is absent or in the future.
func (r *Request) Time(name string) time.Time { return r.timeUpTo(name, r.Now) }

func (r *Request) timeUpTo(name string, now time.Time) time.Time {
	t, err := timeparse.TimeIn(cmp.Or(r.Text(name), "now"), now, r.zone)
	r.Check(name, err)
	if t.After(now) {
		return now
	}
	return t
}

// bound reads an end of a range, in Unix seconds. Ranges are whole seconds, and "now" is the
// end of the present one, so that a range has every flow that is stored when it is asked for.
func (r *Request) bound(name string) int64 {
	// The last nanosecond of this second is still today, which the start of the next may not be.
	last := r.Now.Truncate(time.Second).Add(time.Second - time.Nanosecond)
	return max(0, r.timeUpTo(name, last).Add(time.Nanosecond).Unix())
}

// Period reads a range from two parameters.
func (r *Request) Period(from, to string) query.Period {
	p := query.Period{From: r.bound(from), To: r.bound(to)}
	if p.From >= p.To {
		r.Fail(from, "the range must start before it ends, at %s %s", time.Unix(p.To, 0).In(r.zone).Format(time.DateTime), r.zone)
	}
	return p
}

// buckets reads a step, which is zero if absent, and the zone.
func (r *Request) buckets() query.Buckets {
	step, err := calendar.ParseStep(r.Text("step"))
	r.Check("step", err)
	return query.Buckets{Step: step, Zone: r.zone}
}

func (r *Request) filter() filter.Filter {
	f, err := filter.ParseIn(r.Raw("filter"), r.columns, r.zone) // not trimmed, so that an error's place is right
	r.Check("filter", err)
	return f
}

func (r *Request) groupColumns() []*schemas.Column {
	names := strings.Fields(strings.ReplaceAll(r.Text("by"), ",", " "))
	if len(names) > maxGroupColumns {
		r.Fail("by", "it takes at most %d columns", maxGroupColumns)
		return nil
	}
	var by []*schemas.Column
	for _, name := range names {
		c, err := filter.FindColumn(name, r.columns)
		switch {
		case err != nil:
			r.Check("by", err)
		case !query.CanGroup(c):
			r.Fail("by", "traffic cannot be grouped by %s, which is a time", c.Name)
		default:
			by = query.AppendColumns(by, c)
		}
	}
	return by
}

// Address reads an address, or a prefix's first. It is not valid if absent.
func (r *Request) Address(name string) netip.Addr {
	if r.Text(name) == "" {
		return netip.Addr{}
	}
	prefix, err := textparse.Prefix(r.Text(name))
	r.Check(name, err)
	return prefix.Addr()
}
