// Package api serves the console's JSON API. Each endpoint is declared once; the
// parser and the OpenAPI document both derive from that.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/internal/status"
)

// Prefix starts the path of every endpoint.
const Prefix = "/api/v1/"

// API answers requests below Prefix.
type API struct {
	Engine  *query.Engine
	Routes  func(context.Context, routeview.Query) (any, error) // a *routeview.Answer
	Status  func(context.Context) (any, error)                  // a *status.Overview
	Health  func(context.Context) (any, error)                  // a *status.Health
	Billing Billing
	Attacks Attacks
	Views   savedview.Library
	Gate    *Gate
	Log     *slog.Logger

	tenants map[string]*API
	tenant  *Tenant // whose API this is; nil for the operators'
}

// failure is the body of every answer but a successful one.
type failure struct {
	Message   string `json:"message"`
	Parameter string `json:"parameter,omitempty" doc:"The parameter at fault."`
	Down      string `json:"down,omitempty" doc:"The server that cannot be reached, if that is the cause."`
	Span      *span  `json:"span,omitempty" doc:"The place of a mistake in a filter."`
}

type span struct {
	Start int `json:"start" doc:"In characters from 0."`
	End   int `json:"end" doc:"The character after the last."`
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	name := strings.TrimPrefix(r.URL.Path, Prefix)
	if name == "openapi.json" {
		writeJSON(w, http.StatusOK, openAPI())
		return
	}
	e := find(name)
	if e == nil {
		writeJSON(w, http.StatusNotFound, &failure{Message: "there is no such endpoint; " + Prefix + "openapi.json lists them"})
		return
	}
	if e.changes != (r.Method == http.MethodPost) {
		w.Header().Set("Allow", e.method())
		writeJSON(w, http.StatusMethodNotAllowed, &failure{Message: name + " takes " + e.method()})
		return
	}
	values, err := parameters(w, r)
	if err != nil {
		writeJSON(w, http.StatusBadRequest, &failure{Message: "the request's parameters are malformed: " + err.Error()})
		return
	}
	ctx, err := admit(r.Context(), e, values)
	if err == nil {
		a, err = a.forUser(ctx)
	}
	if err != nil {
		a.refuse(w, e, err)
		return
	}
	r = r.WithContext(ctx)
	csv := strings.EqualFold(strings.TrimSpace(values.Get("format")), "csv")
	if csv && name == "flows" && values.Get("limit") == "" && values.Get("page") == "" {
		a.exportFlows(w, r, e, values)
		return
	}
	answer, err := a.answer(r.Context(), e, values)
	switch {
	case r.Context().Err() != nil: // nobody is waiting
	case err != nil:
		a.refuse(w, e, err)
	case csv:
		startCSV(w, e)
		_ = answer.(tabular).Table().Write(w, output.CSV) // it fails only if the client has left
	default:
		emptyNilLists(reflect.ValueOf(answer))
		writeJSON(w, http.StatusOK, answer)
	}
}

func find(name string) *endpoint {
	if i := slices.IndexFunc(endpoints, func(e *endpoint) bool { return e.name == name }); i >= 0 {
		return endpoints[i]
	}
	return nil
}

// Table answers as the endpoint does in CSV.
func (a *API) Table(ctx context.Context, name string, values url.Values) (*query.Table, error) {
	e := find(name)
	if e == nil || !e.hasTable() || e.changes {
		return nil, fmt.Errorf("no endpoint %q answers with a table", name)
	}
	answer, err := a.answer(ctx, e, values)
	if err != nil {
		return nil, err
	}
	return answer.(tabular).Table(), nil
}

func (a *API) answer(ctx context.Context, e *endpoint, values url.Values) (any, error) {
	r := request.New(e.name, e.allParameters(), values, a.Engine.Columns, time.Now().UTC())
	work := e.prepare(a, r)
	if e.hasTable() {
		r.Text("format")
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	return inTurn(ctx, a, e, work)
}

// inTurn does an endpoint's work once the gate lets it, within the time limit of a request.
func inTurn[T any](ctx context.Context, a *API, e *endpoint, do work[T]) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, a.Engine.Timeout)
	defer cancel()
	// What takes no parameters runs no query, and must answer while the database is busy.
	if len(e.parameters) > 0 && (!e.unqueued || a.tenant != nil) {
		leave, err := a.Gate.enter(ctx)
		if err != nil {
			return result, err
		}
		defer leave()
	}
	result, err = do(ctx)
	if e.unqueued {
		return result, err
	}
	return result, a.Engine.ExplainTimeout(ctx, err)
}

func (a *API) refuse(w http.ResponseWriter, e *endpoint, err error) {
	f, code := describe(err), http.StatusBadGateway
	switch {
	case f.Parameter != "":
		code = http.StatusBadRequest
	case f.Down != "": // the log has it once
	case errors.Is(err, errForbidden), errors.Is(err, savedview.ErrForbidden):
		code = http.StatusForbidden
	case errors.Is(err, errBusy):
		code = http.StatusServiceUnavailable
		w.Header().Set("Retry-After", "5")
	case errors.Is(err, query.ErrTimeout):
		code = http.StatusGatewayTimeout
	default:
		a.Log.Warn("a console query failed", "endpoint", e.name, "error", err)
		f.Message += "; if a limit such as console.max_rows was reached, choose a shorter range, and otherwise look at the System page"
	}
	if code == http.StatusBadGateway && a.tenant != nil {
		f = &failure{Message: tenantMessage(err)}
	}
	writeJSON(w, code, f)
}

func describe(err error) *failure {
	if e, ok := errors.AsType[*filter.Error](err); ok {
		f := &failure{Message: e.Message, Parameter: "filter", Span: &span{e.Start, e.End}}
		if mistake, ok := errors.AsType[*query.InputError](err); ok {
			f.Parameter = mistake.Parameter
		}
		return f
	}
	if e, ok := errors.AsType[*status.DownError](err); ok {
		return &failure{Message: e.Error(), Down: e.Subject}
	}
	if e, ok := errors.AsType[*query.InputError](err); ok {
		return &failure{Message: e.Err.Error(), Parameter: e.Parameter}
	}
	return &failure{Message: err.Error()}
}

func writeJSON(w http.ResponseWriter, code int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
}

// emptyNilLists makes every list in an answer encode as [], never as null.
func emptyNilLists(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		emptyNilLists(v.Elem())
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				emptyNilLists(value)
			}
		}
	case reflect.Slice:
		if v.IsNil() && v.CanSet() {
			v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		}
		for i := range v.Len() {
			emptyNilLists(v.Index(i))
		}
	}
}
