package stage

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
)

func TestStartUpShowsInPagesAndStatus(t *testing.T) {
	e := NewEnv("up", config.NewLive(config.Source{}, config.Default()), io.Discard)
	e.Runs.Broker = true
	check := func(code, problems int) {
		t.Helper()
		w, report := httptest.NewRecorder(), status.Report{Time: time.Unix(60, 0)}
		e.route(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
		if e.reportSlowStart(&report, time.Unix(0, 0)); w.Code != code || len(report.Problems) != problems {
			t.Errorf("got %d and %v, want %d and %d problems", w.Code, report.Problems, code, problems)
		}
	}
	started := e.Ready.Hold(startUp)
	check(http.StatusServiceUnavailable, 1)
	started()
	check(http.StatusNotFound, 0)
}
