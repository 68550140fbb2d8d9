package enrich

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

func TestASNamesAreBuiltInUntilAListReplacesThem(t *testing.T) {
	var fetches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/asn.txt" {
			http.NotFound(w, r)
			return
		}
		fetches.Add(1)
		var list strings.Builder
		list.WriteString("0 -Reserved AS-, ZZ\n174 COGENT-174, US\n64500 LISTED, NL\n")
		for n := range 120_000 { // about as many as there are
			fmt.Fprintf(&list, "%d NET-%d - Network, Ltd, GB\n", 1_000_000+n, n)
		}
		fmt.Fprint(w, list.String())
	}))
	defer server.Close()
	path, save := saveFiles(t)
	save("")
	site := weirtest.NewSite(t)
	up := site.Start("up", "--config", path)
	const names = "SELECT arrayStringConcat(arrayMap(n -> joinGet('as_names', 'name', toUInt32(n)), [0, 174, 2906, 13335, 64500, 1119999]), '|')"
	site.Await(names, "|Cogent|Netflix|Cloudflare||")

	reload := func(page string) {
		save(fmt.Sprintf("enrich: {as_names_file: names.csv, as_names_url: %q}", server.URL+page))
		up.Signal(syscall.SIGHUP)
	}
	site.Run("query", "INSERT INTO as_names SELECT 2906, 'Our cache'")
	reload("/asn.txt")
	const listed = "|COGENT-174|Our cache|Cloudflare|Shop Ltd|NET-119999 - Network, Ltd"
	site.Await(names, listed)

	// A new process has the list from Kafka, and no built-in name replaces another.
	up.Stop()
	if err := os.WriteFile(filepath.Join(filepath.Dir(path), "names.csv"), []byte("asn,name\n1,One\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	up = site.Start("up", "--config", path)
	relisted := strings.Replace(listed, "Shop Ltd", "LISTED", 1)
	site.Await(names, relisted)
	reload("/moved.txt")
	awaitText(t, func() string { return site.Try("status").Stdout }, "404 Not Found")
	if got := site.Query(names); got != relisted || fetches.Load() != 1 {
		t.Errorf("after %d fetches and a failure, the names are %s", fetches.Load(), got)
	}
}
