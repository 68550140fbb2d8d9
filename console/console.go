// Package console is Weir's web console: a page, and the JSON API behind it.
// docs/console.md is its manual.
package console

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/weirflow/weir/console/internal/access"
	"github.com/weirflow/weir/console/internal/api"
	"github.com/weirflow/weir/console/internal/query"
	"github.com/weirflow/weir/console/internal/site"
	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/schemas"
)

type (
	// Database runs read-only queries on Weir's tables.
	Database = query.Database
	// Retention says how long each table keeps its rows.
	Retention = query.Retention
	// Access says who may use the console.
	Access = access.Policy
	// InputError is a mistake in one of a question's parameters.
	InputError = query.InputError
	// RouteLookup says which routes covered an address at a time.
	RouteLookup = routeview.Lookup
	// Overview is the state of the whole deployment.
	Overview = status.Overview
)

// Config is what a console needs. Only Retention, Access and MaxRows may be zero.
type Config struct {
	Database  Database
	Columns   schemas.Columns // of the flows table
	Retention Retention
	Routes    RouteLookup
	Status    func(context.Context) (Overview, error)
	Access    Access
	Log       *slog.Logger

	Timeout    time.Duration // for one request, with its wait for a turn
	MaxQueries int           // that run at once
	MaxRows    uint64        // that one statement may read; 0 is no limit
}

// Console serves the page at / and the API at /api/v1/.
type Console struct {
	api     *api.API
	handler http.Handler
}

// New makes a console.
func New(c Config) *Console {
	a := &api.API{
		Engine: &query.Engine{Database: c.Database, Columns: c.Columns, Retention: c.Retention, Timeout: c.Timeout, MaxRows: c.MaxRows},
		Routes: c.Routes,
		Status: c.Status,
		Gate:   api.NewGate(c.MaxQueries),
		Log:    c.Log,
	}
	mux := http.NewServeMux()
	mux.Handle("GET "+api.Prefix, a)
	mux.HandleFunc("GET /", site.Serve)
	return &Console{a, access.Guard(c.Access, mux)}
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.handler.ServeHTTP(w, r) }

// Print asks an endpoint of the API, such as "moved", and prints the rows of its
// CSV form as "table", "json", "csv" or "tsv". It returns how many there were,
// and the answer's notes.
func (c *Console) Print(ctx context.Context, out io.Writer, format, endpoint string, parameters url.Values) (rows int, notes []string, err error) {
	var f output.Format
	if err := f.Set(format); err != nil {
		return 0, nil, query.Invalid("format", "%w", err)
	}
	table, err := c.api.Table(ctx, endpoint, parameters)
	if err != nil {
		return 0, nil, err
	}
	return len(table.Rows), table.Notes, table.Write(out, f)
}
