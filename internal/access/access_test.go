package access

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

const proxyPeer = "10.0.0.7:999"

var policy = Policy{
	Password: "shared", ProxyHeader: "X-User", GroupsHeader: "X-Groups", Proxies: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")},
	Grants: []Grant{
		{Name: "noc", Role: Admin, Tokens: []string{"noc-token"}, Groups: []string{"noc"}},
		{Name: "sales", Role: Reader, Users: []string{"sam"}},
		{Name: "acme", Role: Tenant, Tokens: []string{"acme-token", strings.Repeat("a", unguessableLength)}, Users: []string{"ann"}, Groups: []string{"acme"}},
		{Name: "noc", Role: Tenant, Tokens: []string{"namesake-token"}, Groups: []string{"other"}},
	},
}

var whoAmI = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	u := UserOf(r.Context())
	fmt.Fprintf(w, "{%s %s %s %s}", u.Name, u.Role, u.Tenant, u.MayView)
})

// call returns the body of a successful answer, or else the status.
func call(h http.Handler, method, from string, headers ...string) string {
	r, w := httptest.NewRequest(method, "http://localhost/", nil), httptest.NewRecorder()
	r.RemoteAddr = from
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Add(name, value)
	}
	if h.ServeHTTP(w, r); w.Code != http.StatusOK {
		return fmt.Sprint(w.Code)
	}
	return w.Body.String()
}

func TestGuardGivesEachItsRole(t *testing.T) {
	with := func(change func(*Policy)) Policy { p := policy; change(&p); return p }
	staffOnly := with(func(p *Policy) { p.Grants = p.Grants[:1] })
	onlyAdmins, onlyTenants := Policy{Grants: policy.Grants[:1]}, Policy{Grants: policy.Grants[2:]}
	for _, tc := range []struct {
		policy  Policy
		from    string
		headers []string
		want    string
	}{
		{policy, "", nil, "401"},
		{policy, "", []string{"Authorization: Bearer "}, "401"},
		{policy, "", []string{"Authorization: Bearer shared"}, "{ reader  []}"},
		{policy, "", []string{"Authorization: bearer noc-token"}, "{noc admin  [acme noc]}"},
		{policy, "", []string{"Authorization: Basic eDphY21lLXRva2Vu"}, "{acme tenant acme [acme]}"},
		{policy, "", []string{"Authorization: Bearer namesake-token"}, "{noc tenant noc [noc]}"},
		{policy, "10.0.1.7:1", []string{"X-User: sam"}, "401"},
		{policy, proxyPeer, []string{"X-User: sam"}, "{sam reader  []}"},
		{policy, proxyPeer, []string{"X-User: sam", "X-User: ann"}, "401"},
		{policy, proxyPeer, []string{"X-User: ann"}, "{ann tenant acme [acme]}"},
		{policy, proxyPeer, []string{"X-User: bo", "X-Groups: x, other", "X-Groups: acme"}, "{bo tenant acme [acme noc]}"},
		{policy, proxyPeer, []string{"X-User: bo", "X-Groups: acme,noc"}, "{bo admin  [acme noc]}"},
		{policy, proxyPeer, []string{"X-Groups: noc", "Authorization: Bearer acme-token"}, "{acme tenant acme [acme]}"},
		{policy, proxyPeer, []string{"X-User: stranger"}, "403"},
		{staffOnly, proxyPeer, []string{"X-User: stranger"}, "{stranger reader  []}"},
		{Policy{}, "", nil, "{ reader  []}"},
		{onlyAdmins, "", nil, "{ reader  []}"},
		{onlyTenants, "", nil, "401"},
	} {
		if got := call(NewGuard(tc.policy).Protect(whoAmI), "GET", tc.from, tc.headers...); got != tc.want {
			t.Errorf("%q from %q: %s, want %s", tc.headers, tc.from, got, tc.want)
		}
	}
}

func TestGuardRefusesAPostFromAnotherSite(t *testing.T) {
	for headers, allowed := range map[string]bool{
		"Accept: */*":                 true, // a program
		"Sec-Fetch-Site: same-origin": true,
		"Origin: http://localhost":    true,
		"Origin: http://localhost:81": false,
		"Origin: null":                false,
		"Sec-Fetch-Site: cross-site|Sec-Fetch-Dest: document": false, // a form
		"Sec-Fetch-Site: same-site|Sec-Fetch-Dest: document":  false,
	} {
		got := call(NewGuard(policy).Protect(whoAmI), "POST", "", append(strings.Split(headers, "|"), "Authorization: Bearer noc-token")...)
		if (got != "403") != allowed {
			t.Errorf("%s: %s", headers, got)
		}
	}
}

func TestGuardLocksOutNoLongTokenForANeighboursGuesses(t *testing.T) {
	h := NewGuard(policy).Protect(whoAmI)
	for i := range freeGuesses {
		call(h, "GET", proxyPeer, fmt.Sprint("Authorization: Bearer guess", i))
	}
	short, long := call(h, "GET", proxyPeer, "Authorization: Bearer acme-token"), call(h, "GET", proxyPeer, "Authorization: Bearer "+policy.Grants[2].Tokens[1])
	if short != "429" || long != "{acme tenant acme [acme]}" {
		t.Errorf("a short token gets %s, and a long one %s", short, long)
	}
}

func TestMonitorAdmitsOnlyOperators(t *testing.T) {
	ok := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "ok") })
	const near, far = "127.0.0.1:1", "192.0.2.1:1"
	for _, tc := range []struct {
		policy                 Policy
		token, from, given     string
		everyone               bool
		wantMetrics, wantState string
	}{
		{Policy{}, "", near, "", false, "ok", "ok"},
		{Policy{}, "", far, "", false, "ok", "403"},
		{Policy{}, "", far, "", true, "ok", "ok"},
		{Policy{}, "scrape", near, "", true, "401", "401"},
		{Policy{}, "scrape", far, "scrape", false, "ok", "ok"},
		{policy, "", near, "", false, "401", "401"},
		{policy, "", near, "wrong", false, "401", "401"},
		{policy, "scrape", far, "shared", false, "ok", "ok"},
		{policy, "scrape", far, "acme-token", false, "403", "403"},
	} {
		m, header := NewMonitor(tc.policy, tc.token), "Authorization: Bearer "+tc.given
		metrics, state := call(m.Metrics(ok), "GET", tc.from, header), call(m.Status(ok, tc.everyone), "GET", tc.from, header)
		if metrics != tc.wantMetrics || state != tc.wantState {
			t.Errorf("%+v: metrics %s, status %s", tc, metrics, state)
		}
	}
}
