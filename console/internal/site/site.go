// Package site serves the web page. `npm run build` in console/web makes the
// files in static, which are committed so that building Weir needs only Go.
package site

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/pages"
)

//go:embed static
var static embed.FS

// Serve answers with a page, or a file that pages load.
func Serve(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	if slices.Contains(pages.Paths, name) { // they all get the same document
		name = "index.html"
	}
	content, err := static.ReadFile("static/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// Browsers keep the files, but ask each time, so an upgrade shows at once.
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
