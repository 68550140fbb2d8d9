package netlist

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/config"
)

func TestFetchFollowsPages(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Token abc" {
			http.Error(w, "no", http.StatusForbidden)
			return
		}
		switch r.URL.RawQuery {
		case "": // a server behind a proxy has the scheme wrong
			fmt.Fprintf(w, `{"next": "https://%s/api?page=2", "results": [{"prefix": "10.1.0.0/16"}]}`, r.Host)
		case "page=2":
			w.Header().Set("Link", `</api?page=1>; rel="prev", </api?page=3>; rel="next"`)
			fmt.Fprint(w, "prefix,name\n10.2.0.0/16,b\n")
		case "page=3":
			fmt.Fprint(w, `{"next": null, "results": [{"prefix": "10.3.0.0/16"}]}`)
		case "loop":
			fmt.Fprint(w, `{"next": "?loop", "results": []}`)
		case "oversized":
			w.Header().Set("Content-Length", fmt.Sprint(int64(4<<30)))
		case "empty":
			fmt.Fprint(w, `{"count": 0, "next": null, "results": []}`)
		case "header":
			fmt.Fprint(w, "prefix,name\n")
		case "broken":
			fmt.Fprint(w, `{"next": "?login", "results": [{"prefix": "10.1.0.0/16"}]}`)
		default:
			fmt.Fprint(w, "<html>Log in</html>")
		}
	}))
	defer server.Close()

	entries, err := Fetch(t.Context(), config.HTTPSource{URL: server.URL + "/api", Authorization: "Token abc"}, Networks)
	if err != nil || len(entries) != 3 || entries[2].Prefix.String() != "10.3.0.0/16" {
		t.Errorf("got %v, %v", entries, err)
	}
	for want, source := range map[string]config.HTTPSource{
		"page 1: larger than the limit of 256 MiB": {URL: server.URL + "/api?oversized", Authorization: "Token abc"},
		"403 Forbidden":           {URL: server.URL},
		"the list is empty":       {URL: server.URL + "/api?empty", Authorization: "Token abc"},
		"list is empty":           {URL: server.URL + "/api?header", Authorization: "Token abc"},
		"its pages repeat":        {URL: server.URL + "/api?loop", Authorization: "Token abc"},
		"page 2:1: no header row": {URL: server.URL + "/api?broken", Authorization: "Token abc"},
	} {
		if entries, err := Fetch(t.Context(), source, Networks); entries != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, %v; want %s", entries, err, want)
		}
	}
}

func TestFetchKeepsTokensFromARedirectToPlainHTTP(t *testing.T) {
	plain := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if headers := fmt.Sprint(r.Header); strings.Contains(headers, "s3cret") {
			t.Errorf("the redirected request has %s", headers)
		}
		fmt.Fprint(w, "prefix,name\n10.0.0.0/8,a\n")
	}))
	defer plain.Close()
	redirect := http.RedirectHandler(plain.URL, http.StatusFound)
	secure, other := httptest.NewTLSServer(redirect), httptest.NewServer(redirect)
	defer secure.Close()
	defer other.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, source := range []config.HTTPSource{
		{URL: secure.URL, Authorization: "Token s3cret", TLS: config.TLS{CAFile: ca}},
		{URL: other.URL + "?token=s3cret"},
	} {
		if entries, err := Fetch(t.Context(), source, Networks); err != nil || len(entries) != 1 {
			t.Errorf("%s: got %v, %v", source.URL, entries, err)
		}
	}
}
