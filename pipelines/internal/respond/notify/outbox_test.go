package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

// memory is a Store that outlives its outboxes.
type memory struct {
	sync.Mutex
	notices map[string]Notice
	fenced  bool
}

func (m *memory) SaveNotices(_ context.Context, changes map[string]*Notice) error {
	m.Lock()
	defer m.Unlock()
	for id, n := range changes {
		if delete(m.notices, id); n != nil {
			m.notices[id] = *n
		}
	}
	return nil
}

func (m *memory) Confirm(context.Context) error {
	if m.fenced {
		return errors.New("replaced")
	}
	return nil
}

func (m *memory) idle() bool {
	m.Lock()
	defer m.Unlock()
	return !slices.ContainsFunc(slices.Collect(maps.Values(m.notices)), func(n Notice) bool { return len(n.Waiting) > 0 })
}

// term adds events to a new outbox, runs that until a condition holds, and returns its log and status.
func (m *memory) term(t *testing.T, d *Destination, until func() bool, types ...string) string {
	var log bytes.Buffer
	tel := telemetry.New(slog.New(slog.NewTextHandler(&log, nil)))
	o := New(tel, []*Destination{d}).Open(m, slices.Collect(maps.Values(m.notices)))
	for _, kind := range types {
		e := &Event{ID: kind, Subject: "a", Class: Attacks, Type: kind, Text: "<!channel> & co\nmore", Record: []byte(`{"id":"a; $(x)"}`), Labels: map[string]string{"kind": kind}}
		if kind == "end" {
			e.Until = time.Unix(1e9, 0).UTC()
		}
		if err := o.Add(t.Context(), e); err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var running sync.WaitGroup
	running.Go(func() { _ = o.Run(ctx); cancel() })
	for ctx.Err() == nil && !until() {
		time.Sleep(5 * time.Millisecond)
	}
	var report status.Report
	tel.Status.Fill(&report)
	cancel()
	running.Wait()
	return fmt.Sprint(log.String(), report.Problems, report.Drops)
}

type receiver struct {
	sync.Mutex
	code, tries int
	bodies      []string
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.Lock()
	defer r.Unlock()
	if r.tries++; r.code != http.StatusOK {
		http.Error(w, request.URL.String(), r.code)
		return
	}
	body, _ := io.ReadAll(request.Body)
	r.bodies = append(r.bodies, string(body))
}

func (r *receiver) tried(n int) func() bool {
	return func() bool { r.Lock(); defer r.Unlock(); return r.tries >= n }
}

func setUp(t *testing.T, code int, format string) (*memory, *receiver, *Destination) {
	r := &receiver{code: code}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	url := strings.Replace(server.URL, "//", "//user:SECRET@", 1) + "/SECRET?key=SECRET"
	return &memory{notices: map[string]Notice{}}, r, Webhook(0, config.Webhook{URL: config.Secret(url), Format: format})
}

func TestOutboxSendsEachEventOnceAndInOrderAcrossRestarts(t *testing.T) {
	m, r, d := setUp(t, http.StatusServiceUnavailable, "")
	if said := m.term(t, d, r.tried(2), "start", "escalation"); !strings.Contains(said, "503") || strings.Contains(said, "SECRET") {
		t.Errorf("while the receiver failed, it said %s", said)
	}
	r.code, m.fenced = http.StatusOK, true
	if m.term(t, d, m.idle); len(r.bodies) > 0 {
		t.Errorf("a detector that had been replaced sent %q", r.bodies)
	}
	m.fenced = false
	m.term(t, d, m.idle, "start", "escalation")
	m.term(t, d, m.idle, "start", "escalation", "end")
	m.term(t, d, m.idle, "start", "escalation", "end")
	var got []string
	for _, body := range r.bodies {
		var e struct{ ID, Event string }
		_ = json.Unmarshal([]byte(body), &e)
		got = append(got, e.Event+" "+e.ID)
	}
	if want := []string{"start a; $(x)", "escalation a; $(x)", "end a; $(x)"}; !slices.Equal(got, want) {
		t.Errorf("it sent %q, want %q", got, want)
	}
}

func TestOutboxCountsARefusalAndKeepsSecrets(t *testing.T) {
	m, r, d := setUp(t, http.StatusNotFound, "")
	if said := m.term(t, d, m.idle, "start"); r.tries != 1 || !strings.Contains(said, "notification_refused 1") || strings.Contains(said, "SECRET") {
		t.Errorf("after %d tries it said %s", r.tries, said)
	}
	gone := httptest.NewServer(r)
	gone.Close()
	if err := Webhook(0, config.Webhook{URL: config.Secret(gone.URL + "/SECRET")}).send(t.Context(), &Event{}); err == nil || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("with no server, the error is %v", err)
	}
}

func TestWebhookFormats(t *testing.T) {
	m, r, d := setUp(t, http.StatusOK, "slack")
	m.term(t, d, m.idle, "start")
	var message struct{ Text string }
	if _ = json.Unmarshal([]byte(r.bodies[0]), &message); message.Text != "&lt;!channel&gt; &amp; co\nmore" {
		t.Errorf("Slack got %s", r.bodies[0])
	}
	m, r, d = setUp(t, http.StatusOK, "alertmanager")
	m.term(t, d, m.idle, "start")
	m.term(t, d, m.idle, "end")
	for i, body := range r.bodies {
		var alerts []struct {
			Labels map[string]string
			EndsAt time.Time
		}
		if _ = json.Unmarshal([]byte(body), &alerts); len(r.bodies) != 2 || alerts[0].Labels["kind"] != "start" || alerts[0].EndsAt.After(time.Now()) != (i == 0) {
			t.Errorf("Alertmanager got %q, want one alert that fires and resolves", r.bodies)
		}
	}
}

func TestCommandGetsTheRecordWithNoShellAndIsNotRunTwice(t *testing.T) {
	file := filepath.Join(t.TempDir(), "got $HOME; x")
	t.Setenv("WEIR_CONSOLE_PASSWORD", "SECRET")
	d, err := Command([]string{"sh", "-c", `cat >> "$0"; echo "sorry$WEIR_CONSOLE_PASSWORD" >&2; exit 3`, file})
	if err != nil {
		t.Fatal(err)
	}
	m := &memory{notices: map[string]Notice{}}
	said := m.term(t, d, m.idle, "start") + m.term(t, d, m.idle, "start")
	got, _ := os.ReadFile(file)
	if strings.Count(string(got), `"id":"a; $(x)"`) != 1 || !strings.Contains(said, "sorry") || strings.Contains(said, "SECRET") {
		t.Errorf("the command got %s, and the log has %s", got, said)
	}
}
