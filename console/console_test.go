package console

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirflow/weir/schemas"
)

// stuckDatabase never answers.
type stuckDatabase struct{ running atomic.Int32 }

func (d *stuckDatabase) Select(ctx context.Context, _ string, _ map[string]string, _ map[string]any, _ func([]any) error) error {
	d.running.Add(1)
	defer d.running.Add(-1)
	<-ctx.Done()
	return ctx.Err()
}

func newConsole(db Database, access Access) *Console {
	columns, _ := schemas.FlowColumns(nil, nil)
	return New(Config{
		Database: db, Columns: columns, Access: access, Timeout: time.Minute, MaxQueries: 2, Log: slog.New(slog.DiscardHandler),
		Status: func(context.Context) (any, error) { return nil, errors.New("no status") },
	})
}

func get(ctx context.Context, c *Console, path string, prepare ...func(*http.Request)) *httptest.ResponseRecorder {
	r, w := httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost:8080"+path, nil), httptest.NewRecorder()
	for _, f := range prepare {
		f(r)
	}
	c.ServeHTTP(w, r)
	return w
}

func TestAccess(t *testing.T) {
	type change = func(*http.Request)
	host := func(name string) change { return func(r *http.Request) { r.Host = name } }
	header := func(name, value string) change { return func(r *http.Request) { r.Header.Set(name, value) } }
	password := func(text string) change { return func(r *http.Request) { r.SetBasicAuth("ann", text) } }
	peer := func(address string) change { return func(r *http.Request) { r.RemoteAddr = address } }
	locked := Access{Password: "sesame"}
	proxied := Access{ProxyHeader: "X-User", Proxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")}}
	for _, tc := range []struct {
		name    string
		access  Access
		request []change
		want    int
	}{
		{"localhost", Access{}, nil, 200},
		{"an address", Access{}, []change{host("[::1]:8080")}, 200},
		{"a stranger's name", Access{}, []change{host("localhost.example.com")}, 421},
		{"a listed name", Access{Hosts: []string{"weir.example.net"}}, []change{host("Weir.example.net.:443")}, 200},
		{"loaded by another site", Access{}, []change{header("Sec-Fetch-Site", "cross-site"), header("Sec-Fetch-Dest", "image")}, 403},
		{"linked from another site", Access{}, []change{header("Sec-Fetch-Site", "cross-site"), header("Sec-Fetch-Dest", "document")}, 200},
		{"no password", locked, nil, 401},
		{"a wrong password", locked, []change{password("sesam")}, 401},
		{"the password", locked, []change{password("sesame")}, 200},
		{"a misspelt role", Access{Grants: []Grant{{Name: "a", Role: "Tenant", Tokens: []string{"a"}}}}, []change{password("a")}, 403},
		{"the proxy", proxied, []change{peer("10.0.0.7:999"), header("X-User", "ann")}, 200},
		{"the proxy, with no user", proxied, []change{peer("10.0.0.7:999")}, 403},
		{"the header from elsewhere", proxied, []change{peer("10.0.1.7:999"), header("X-User", "ann")}, 403},
		{"an empty password is none", proxied, []change{password("")}, 403},
	} {
		for _, path := range []string{"/", "/app.js", "/api/v1/columns"} {
			w := get(t.Context(), newConsole(nil, tc.access), path, tc.request...)
			if w.Code != tc.want || !strings.HasPrefix(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
				t.Errorf("%s, %s: status %d, want %d; headers %v", tc.name, path, w.Code, tc.want, w.Header())
			}
		}
	}
}

func TestNewNeedsOnlyDatabaseAndColumns(t *testing.T) {
	columns, _ := schemas.FlowColumns(nil, nil)
	c := New(Config{Columns: columns}) // neither endpoint asks the database
	for _, path := range []string{"routes?address=192.0.2.1", "system"} {
		if w := get(t.Context(), c, "/api/v1/"+path); !strings.Contains(w.Body.String(), errNotOffered.Error()) {
			t.Errorf("%s: status %d, %s", path, w.Code, w.Body)
		}
	}
}

func TestPasswordGuessesAreLimited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newConsole(nil, Access{Password: "sesame"})
		expect := func(from, password string, want int) {
			t.Helper()
			w := get(t.Context(), c, "/", func(r *http.Request) { r.RemoteAddr = from; r.SetBasicAuth("", password) })
			if w.Code != want {
				t.Errorf("%q from %s: status %d, want %d", password, from, w.Code, want)
			}
		}
		for i := range 30 { // a repeat is no new guess
			expect(fmt.Sprintf("[2001:db8::%d]:1", i), fmt.Sprint(min(i, 8)), 401)
		}
		expect("[2001:db8::1]:1", "sesame", 200)
		expect("[2001:db8::1]:1", "the tenth", 401)
		expect("[2001:db8::2]:1", "sesame", 429)
		expect("[2001:db8:1::1]:1", "sesame", 200)
		time.Sleep(7 * time.Second)
		expect("[2001:db8::2]:1", "sesame", 200)
	})
}

func TestAPIRefusesBadParametersWithoutTheDatabase(t *testing.T) {
	for path, want := range map[string]string{
		"series?filter=proto+%3D+tpc":                  `"span":{"start":8,"end":11}`,
		"series?filter=" + strings.Repeat("(", 100):    "nested more than",
		"series?filter=" + strings.Repeat("a", 1e5):    "the limit is",
		"series?filter=site%3D%zz":                     "malformed",
		"series?fliter=x":                              "no such parameter",
		"series?by=dst_ass":                            "did you mean dst_as",
		"series?by=time":                               "cannot be grouped",
		"series?from=-1h&to=-2h":                       "must start before it ends",
		"series?from=03/04/2026":                       "day first or month first",
		"series?from=-30d&step=1s":                     "the limit is 18000",
		"top?limit=51":                                 "from 1 to 50",
		"top?unit=bytes":                               "not one of bits",
		"top?format=xml":                               "not one of json",
		"routes":                                       "required",
		"moved?from=-1h&before_from=-2h&before_to=now": "must lie before",
	} {
		if w := get(t.Context(), newConsole(nil, Access{}), "/api/v1/"+path); w.Code != 400 || !strings.Contains(w.Body.String(), want) {
			t.Errorf("%.50s: %d %s, want %s", path, w.Code, w.Body, want)
		}
	}
}

func TestQueriesAreBoundedAndCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := &stuckDatabase{}
		c := newConsole(db, Access{})
		browser, leave := context.WithCancel(t.Context())
		for range 2 + 64 {
			go get(browser, c, "/api/v1/top")
		}
		synctest.Wait()
		if code := get(t.Context(), c, "/api/v1/top").Code; db.running.Load() != 2 || code != 503 {
			t.Errorf("%d queries run, and one past the queue gets %d", db.running.Load(), code)
		}
		if code := get(t.Context(), c, "/api/v1/columns").Code; code != 200 {
			t.Errorf("what needs no query gets %d", code)
		}
		leave()
		synctest.Wait()
		if db.running.Load() != 0 {
			t.Errorf("%d queries outlive their requests", db.running.Load())
		}
		start := time.Now()
		if w := get(t.Context(), c, "/api/v1/top"); w.Code != 504 || time.Since(start) != time.Minute {
			t.Errorf("after %v: %d %s", time.Since(start), w.Code, w.Body)
		}
	})
}

func TestTenantCannotCrowdOthersOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tenant := func(name string) Grant {
			return Grant{Name: name, Role: "tenant", Tokens: []string{name}, Filter: "site = " + name}
		}
		db := &stuckDatabase{}
		c := newConsole(db, Access{Password: "operator", Grants: []Grant{tenant("a"), tenant("b"), tenant("c")}})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var refused atomic.Int32
		flood := func(token string, requests int, wantRunning, wantRefused int32) {
			t.Helper()
			for range requests {
				go func() {
					if get(ctx, c, "/api/v1/complete?filter=site%3D", func(r *http.Request) { r.SetBasicAuth("", token) }).Code == http.StatusServiceUnavailable {
						refused.Add(1)
					}
				}()
			}
			if synctest.Wait(); db.running.Load() != wantRunning || refused.Load() != wantRefused {
				t.Errorf("after %s, %d queries run and %d were refused; want %d and %d", token, db.running.Load(), refused.Load(), wantRunning, wantRefused)
			}
		}
		flood("a", 100, 1, 68)
		flood("b", 1, 2, 68)
		flood("c", 1, 2, 68) // it waits for one query
		flood("operator", 2, 4, 68)
	})
}

func TestTenantWithABlankFilterSeesNothing(t *testing.T) {
	c := newConsole(nil, Access{Grants: []Grant{{Name: "a", Role: "tenant", Tokens: []string{"a"}, Filter: " "}}})
	if w := get(t.Context(), c, "/api/v1/top", func(r *http.Request) { r.SetBasicAuth("", "a") }); w.Code != http.StatusForbidden {
		t.Errorf("status %d: %s", w.Code, w.Body)
	}
}
