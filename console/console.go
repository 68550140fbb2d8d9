// Package console is Weir's web console: a page, and the JSON API behind it.
// docs/reference/console.md is its manual.
package console

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"github.com/weirflow/weir/console/internal/api"
	"github.com/weirflow/weir/console/internal/site"
	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/schemas"
)

// Database runs read-only queries in the database that holds Weir's tables. It
// calls row for each row, and cancels the query on the server when ctx ends.
type Database interface {
	Select(ctx context.Context, sql string, params map[string]string, settings map[string]any, row func([]any) error) error
}

// Retention says how long each table keeps its rows. Zero is for ever.
type Retention struct {
	Flows, Flows1m, Flows5m, Flows1h time.Duration
}

func (r Retention) oldest(table string, now time.Time) time.Time {
	kept, known := map[string]time.Duration{"flows": r.Flows, "flows_1m": r.Flows1m, "flows_5m": r.Flows5m, "flows_1h": r.Flows1h}[table]
	if known && kept <= 0 {
		return time.Time{}
	}
	return now.Add(-kept) // so a rollup that has no field here is not relied on
}

// RouteQuery asks which routes covered an address at a time.
type RouteQuery struct {
	Addr     netip.Addr
	At       time.Time
	Exporter netip.Addr // optional: choose as for a flow from this exporter
	RD       string     // optional: choose within this VRF
	VRF      string     // optional: or within the VRF of this name

	ExporterName string     // optional: in place of Exporter
	Site         string     // optional: the exporter's
	NextHop      netip.Addr // optional: the flow's
}

// InputError is a mistake in one of a question's parameters.
type InputError struct {
	Parameter string // as the API names it
	Err       error
}

func (e *InputError) Error() string { return e.Parameter + ": " + e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

// Config is what a console needs. Only Database and Columns must be set.
type Config struct {
	Database  Database
	Columns   schemas.Columns // of the flows table
	Retention Retention
	Access    Access
	Log       *slog.Logger // slog's default if nil

	// Oldest, if set, replaces Retention. It returns the time before which a table
	// may lack rows, or zero if it has them all.
	Oldest func(table string, now time.Time) time.Time

	// These answer the endpoints routes and system. What they return is sent as
	// JSON, and must fit /api/v1/openapi.json. If one is nil, its endpoint fails.
	Routes func(context.Context, RouteQuery) (any, error)
	Status func(context.Context) (any, error)
	// Health answers the endpoint health likewise. If it is nil, nothing is said to be down.
	Health func(context.Context) (any, error)

	Timeout    time.Duration // for one request, with its wait for a turn; 30 s if 0
	MaxQueries int           // that run at once; 4 if 0
	MaxRows    uint64        // that one statement may read; 0 is no limit
}

// Console serves the page at / and the API at /api/v1/.
type Console struct {
	api     *api.API
	handler http.Handler
}

var errNotOffered = errors.New("this console does not offer that")

func (c *Config) fillDefaults() {
	c.Log, c.Timeout, c.MaxQueries = cmp.Or(c.Log, slog.Default()), cmp.Or(c.Timeout, 30*time.Second), cmp.Or(c.MaxQueries, 4)
	if c.Oldest == nil {
		c.Oldest = c.Retention.oldest
	}
	if c.Routes == nil {
		c.Routes = func(context.Context, RouteQuery) (any, error) { return nil, errNotOffered }
	}
	if c.Health == nil {
		c.Health = func(context.Context) (any, error) { return &status.Health{}, nil }
	}
	if c.Status == nil {
		c.Status = func(context.Context) (any, error) { return nil, errNotOffered }
	}
}

// New makes a console.
func New(c Config) *Console {
	c.fillDefaults()
	a := &api.API{
		Engine: &query.Engine{Database: c.Database, Columns: c.Columns, Oldest: c.Oldest, Timeout: c.Timeout, MaxRows: c.MaxRows},
		Routes: func(ctx context.Context, q routeview.Query) (any, error) {
			return c.Routes(ctx, RouteQuery{q.Addr, q.At, q.Exporter, q.RD, q.VRF, q.ExporterName, q.Site, q.NextHop})
		},
		Status:  c.Status,
		Health:  c.Health,
		Billing: service[api.Billing](c.Database, noServices{}),
		Attacks: service[api.Attacks](c.Database, noServices{}),
		Views:   savedview.Library{Store: service[savedview.Store](c.Database, noServices{})},
		Gate:    api.NewGate(c.MaxQueries),
		Log:     c.Log,
	}
	a.ServeTenants(c.tenants())
	mux := http.NewServeMux()
	mux.Handle("GET "+api.Prefix, a)
	mux.Handle("POST "+api.Prefix, a)
	mux.HandleFunc("GET /sign-in", signIn)
	mux.HandleFunc("GET /", site.Serve)
	return &Console{a, access.NewGuard(access.Policy(c.Access)).Protect(mux)}
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.handler.ServeHTTP(w, r) }

// Print asks an endpoint of the API, such as "moved", and prints the rows of its
// CSV form as "table", "json", "csv" or "tsv". It returns how many there were,
// and the answer's notes.
func (c *Console) Print(ctx context.Context, out io.Writer, format, endpoint string, parameters url.Values) (rows int, notes []string, err error) {
	var f output.Format
	if err := f.Set(format); err != nil {
		return 0, nil, &InputError{"format", err}
	}
	table, err := c.api.Table(ctx, endpoint, parameters)
	if mistake, ok := errors.AsType[*query.InputError](err); ok {
		return 0, nil, (*InputError)(mistake)
	} else if err != nil {
		return 0, nil, err
	}
	return len(table.Rows), table.Notes, table.Write(out, f)
}
