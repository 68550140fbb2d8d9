package console

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/weirflow/weir/internal/savedview"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

// by makes the fixture's requests with some headers, given as name, value, name, value.
func (f *fixture) by(headers ...string) *fixture {
	return &fixture{T: f.T, store: f.store, console: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			r.Header.Set(headers[i], headers[i+1])
		}
		f.console.ServeHTTP(w, r)
	})}
}

// change posts a form, and returns the view or else the failure's status and message.
func (f *fixture) change(verb string, parameters ...string) (v savedview.View, failure string) {
	form, w := url.Values{}, httptest.NewRecorder()
	for i := 0; i < len(parameters); i += 2 {
		form.Set(parameters[i], parameters[i+1])
	}
	r := httptest.NewRequestWithContext(f.Context(), http.MethodPost, "http://localhost/api/v1/views/"+verb, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if f.console.ServeHTTP(w, r); w.Code != http.StatusOK || json.Unmarshal(w.Body.Bytes(), &v) != nil {
		return v, fmt.Sprint(w.Code, " ", w.Body)
	}
	return v, ""
}

func (f *fixture) save(name string, parameters ...string) savedview.View {
	f.Helper()
	v, failure := f.change("save", append([]string{"name", name, "url", "explore?by=dst_as"}, parameters...)...)
	if failure != "" {
		f.Fatalf("saving %s: %s", name, failure)
	}
	return v
}

func (f *fixture) refuses(code int, words, verb string, parameters ...string) {
	f.Helper()
	if verb == "save" {
		parameters = append([]string{"name", "changed", "url", "explore"}, parameters...)
	}
	if _, failure := f.change(verb, parameters...); !strings.HasPrefix(failure, fmt.Sprint(code)) || !strings.Contains(failure, words) {
		f.Errorf("%s %q gives %q, want %d and %q", verb, parameters, failure, code, words)
	}
}

func (f *fixture) sees(want string, parameters ...string) {
	f.Helper()
	var names []string
	for _, v := range ask[savedview.List](f, "views", parameters...).Views {
		names = append(names, v.Name)
	}
	f.equal("the views", strings.Join(names, " "), want)
}

func TestViewsAreSeenAndChangedOnlyByTheirOwn(t *testing.T) {
	f := newFixture(t, heardForTwoHours(), "console.proxy_header=X-User", "console.proxy_addresses=192.0.2.0/24",
		"console.admins=[{name: noc, tokens: [admin]}]", "console.readers=[{name: ann, tokens: [robot], users: [ann, bob]}]",
		`console.tenants=[{name: acme, users: [amy, art], filter: "in_if = 1"}, {name: "o'b\\", tokens: [other], filter: "in_if = 2"}]`,
		`console.views=[{name: all, url: explore, tenants: ["*"]}, {name: ours, url: peering}]`,
		`console.dashboards=[{name: acme, tenants: [acme], panels: [{title: a, url: explore}]}]`)
	ann, bob, amy, art := f.by("X-User", "ann"), f.by("X-User", "bob"), f.by("X-User", "amy"), f.by("X-User", "art")
	admin, other := f.as("admin"), f.as("other")
	private, shared := ann.save("ann-private"), ann.save("ann-shared", "shared", "true")
	amys, acmes := amy.save("amy-private"), amy.save("amy-shared", "shared", "true")
	other.save("other-shared", "shared", "true")
	if gift := admin.save("gift", "shared", "true", "as", "acme"); gift.Owner != "the network's operator" {
		t.Errorf("a tenant learns the name %q", gift.Owner)
	}

	ann.sees("ann-private ann-shared ours")
	for _, operator := range []*fixture{bob, admin, f.as("robot")} { // the last is named ann too
		operator.sees("ann-shared ours")
		operator.refuses(400, "no such view", "delete", "id", private.ID)
		operator.refuses(400, "no such view", "save", "id", acmes.ID)
	}
	amy.sees("acme all amy-private amy-shared gift")
	art.sees("acme all amy-shared gift")
	admin.sees("acme all amy-shared gift", "as", "acme")
	other.sees("all other-shared")
	for _, id := range []string{private.ID, shared.ID, amys.ID, acmes.ID} {
		other.refuses(400, "no such view", "save", "id", id)
		other.refuses(400, "no such view", "delete", "id", id)
		f.equal("another's view", other.request("views", "id", id).Body.String(), other.request("views", "id", "none").Body.String())
	}

	bob.refuses(403, "only ann or an admin", "save", "id", shared.ID)
	art.refuses(403, "only amy or an admin", "delete", "id", acmes.ID)
	admin.refuses(403, "declared in the config", "delete", "id", "config:view:ours")
	admin.refuses(400, "only its maker", "save", "id", shared.ID, "shared", "false")
	ann.by("Sec-Fetch-Site", "cross-site").refuses(403, "Other sites", "delete", "id", shared.ID)
	f.equal("the owner after an admin's change", admin.save("renamed", "id", shared.ID).Owner, "ann")
	ann.refuses(400, "has changed since", "save", "id", shared.ID, "version", fmt.Sprint(shared.Version))
	ann.refuses(400, "already", "save", "name", "RENAMED")
	bob.sees("ours renamed")
	ann.save("renamed", "id", shared.ID, "shared", "false")
	bob.sees("ours")
	admin.change("delete", "id", acmes.ID, "as", "acme")
	art.sees("acme all gift")
}

func TestViewsWithNoLoginAreEveryones(t *testing.T) {
	f := newFixture(t, heardForTwoHours(), "console.admins=[{name: noc, tokens: [admin]}]")
	const name = `<b>'"\ é {x:String} ?`
	open := f.save(name, "kind", "dashboard", "url", "from=24h", "panels", `[{"title": "a", "url": "by=src_as&novel=1%2B1"}]`)
	f.equal("a dashboard", ask[savedview.List](f, "views", "id", open.ID).Views[0].Content,
		savedview.Content{Kind: "dashboard", Name: name, URL: "./views?from=24h", Panels: []savedview.Panel{{Title: "a", URL: "./explore?by=src_as&novel=1%2B1"}}})
	f.refuses(400, "needs a login", "save", "shared", "false")
	f.refuses(400, "must be JSON", "save", "kind", "dashboard", "panels", "[")
	f.refuses(403, "only noc", "delete", "id", f.as("admin").save("noc's", "shared", "true").ID)
	f.change("delete", "id", open.ID)
	f.save("next") // it takes the free slot, and is not found by the old id
	f.refuses(400, "no such view", "delete", "id", open.ID)
	f.equal("the slots", clickhousetest.Query(t, f.store, "SELECT uniqExact(slot) FROM saved_views"), "2")

	clickhousetest.Query(t, f.store, `INSERT INTO saved_views (slot, version, time, id, format, body) SELECT 2, 1, now(), 'later', 2, '{"name": "later", "shared": true}'`)
	f.refuses(400, "no such view", "delete", "id", "later")
	f.save("last")
	f.sees("last next noc's")
	f.equal("a newer release's row", clickhousetest.Query(t, f.store, "SELECT id FROM saved_views FINAL WHERE slot = 2"), "later")
}

func TestViewsKeepToTheirLimitsUnderConcurrentSaves(t *testing.T) {
	f := newFixture(t, heardForTwoHours(), "console.readers=[{name: ann, tokens: [ann]}, {name: bob, tokens: [bob]}, {name: cy, tokens: [cy]}]")
	add := func(owner string, first, count, size int) {
		clickhousetest.Query(t, f.store, fmt.Sprintf(`INSERT INTO saved_views (slot, version, time, id, owner, format, body)
			SELECT %d + number AS n, 1, now(), toString(n), '%s', 1, concat('{}', repeat(' ', %d)) FROM numbers(%d)`, first, owner, size, count))
	}
	add("reader:ann", 0, 197, 0)
	var saves sync.WaitGroup
	for i := range 6 {
		saves.Go(func() { f.as("ann").change("save", "name", fmt.Sprint(i), "url", "explore") })
	}
	saves.Wait()
	f.equal("rows and slots", clickhousetest.Query(t, f.store, "SELECT count(), uniqExact(slot) FROM saved_views"), "200\t200")
	f.as("ann").refuses(400, "you have reached the limit of 200", "save")
	add("reader:bob", 200, 32, 64<<10)
	f.as("bob").refuses(400, "or 2 MiB", "save")
	add("user:gone", 232, 1767, 0)
	last := f.as("cy").save("the last")
	f.as("cy").refuses(400, "all users together have reached the limit of 2000", "save")
	f.as("cy").save("changed at the limit", "id", last.ID)
}
