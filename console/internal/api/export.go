package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
)

// pageWriteTimeout is how long a client may take over one page of an export, which is a few megabytes.
const pageWriteTimeout = 5 * time.Minute

func startCSV(w http.ResponseWriter, e *endpoint) {
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="weir-`+path.Base(e.name)+`.csv"`)
}

// exportFlows streams all the flows that match as CSV. Each page is a query with
// its own turn and time limit, so a slow download holds up no other question.
func (a *API) exportFlows(w http.ResponseWriter, r *http.Request, e *endpoint, values url.Values) {
	question := request.New(e.name, e.allParameters(), values, a.Engine.Columns, time.Now().UTC())
	t := question.Selection()
	if question.Err() != nil {
		a.refuse(w, e, question.Err())
		return
	}
	select {
	case a.Gate.exporting <- struct{}{}:
		defer func() { <-a.Gate.exporting }()
	default:
		a.refuse(w, e, errBusy)
		return
	}
	export, err := inTurn(r.Context(), a, e, func(ctx context.Context) (*query.FlowExport, error) {
		return a.Engine.ExportFlows(ctx, t, question.Now)
	})
	if err != nil {
		if r.Context().Err() == nil {
			a.refuse(w, e, err)
		}
		return
	}
	startCSV(w, e)
	out, response, sent := output.New(w, output.CSV, export.Columns...), http.NewResponseController(w), 0
	for export.More() {
		rows, err := inTurn(r.Context(), a, e, export.Next)
		if r.Context().Err() != nil {
			return
		}
		_ = response.SetWriteDeadline(time.Now().Add(pageWriteTimeout)) // not every writer has one
		if err != nil {
			// The status has been sent. The last line tells whoever opens the file, and the broken transfer tells a program.
			a.Log.Warn("an export of flows was cut short", "error", err)
			why := err.Error()
			if a.tenant != nil {
				why = tenantMessage(err)
			}
			_ = out.Row(fmt.Sprintf("This export was cut short after %d of %d flows: %s", sent, export.Total, why))
			_, _ = out.Close(), response.Flush()
			panic(http.ErrAbortHandler)
		}
		for _, row := range rows {
			if out.Row(row...) != nil {
				return // the client has left
			}
		}
		sent += len(rows)
	}
	_ = out.Close() // it fails only if the client has left
}
