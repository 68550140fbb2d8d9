//go:build suite

// Package browser drives the console in headless Chromium, against a real `weir up`.
package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/weirflow/weir/internal/weirtest"
)

// startChromium returns the context of a tab. Any error that a page logs, such
// as a breach of the content security policy, is in the page's `errors`.
func startChromium(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal(err)
	}
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.UserDataDir(t.TempDir()), chromedp.WindowSize(1280, 900)}
	for _, flag := range strings.Fields("headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync") {
		options = append(options, chromedp.Flag(flag, true))
	}
	options = append(options, chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, _ := chromedp.NewContext(allocator)
	t.Cleanup(func() { _ = chromedp.Cancel(ctx) }) // closes the browser before its folder is removed
	const collect = `window.errors = [];
		addEventListener("error", (e) => errors.push(e.message));
		addEventListener("unhandledrejection", (e) => errors.push(String(e.reason)));
		addEventListener("securitypolicyviolation", (e) => errors.push(e.violatedDirective + " " + e.blockedURI));`
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	if _, err := chromedp.Call(ctx, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: collect}); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// tab is the browser, in one test.
type tab struct {
	*testing.T
	ctx  context.Context
	site *weirtest.Site
}

func (t tab) do(actions ...chromedp.Action[chromedp.Void]) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.ctx, weirtest.Timeout)
	defer cancel()
	if err := chromedp.Do(ctx, actions...); err != nil {
		t.Fatal(err)
	}
}

func evaluate[T any](t tab, expression string, args ...any) T {
	t.Helper()
	value, err := chromedp.Run(t.ctx, chromedp.Evaluate[T](fmt.Sprintf(expression, args...)))
	if err != nil {
		t.Fatalf("%s: %v", expression, err)
	}
	return value
}

func (t tab) await(condition string, args ...any) {
	t.Helper()
	condition = fmt.Sprintf(condition, args...)
	weirtest.Eventually(t, func() error {
		if !evaluate[bool](t, "!!(%s)", condition) {
			return fmt.Errorf("not yet %s; the page says %q", condition, t.text(".card, .state, .suggestions"))
		}
		return nil
	})
}

// awaitLoaded waits until the page has all its answers, and fails if it met an error.
func (t tab) awaitLoaded() {
	t.Helper()
	t.await(`document.querySelector(".card, .state") && !document.querySelector("[aria-busy=true]")`)
	if errors := evaluate[[]string](t, "errors"); len(errors) > 0 {
		t.Fatalf("the page met errors: %q", errors)
	}
}

func (t tab) open(path string) {
	t.Helper()
	t.do(chromedp.Navigate("http://" + t.site.HTTP + "/" + path))
	t.awaitLoaded()
}

// awaitParameter waits until the URL has the parameter, and the page shows that view.
func (t tab) awaitParameter(name, value string) {
	t.Helper()
	t.await("new URLSearchParams(location.search).get(%q) === %q", name, value)
	t.awaitLoaded()
}

func (t tab) text(selector string) string {
	t.Helper()
	return evaluate[string](t, "[...document.querySelectorAll(%q)].map((e) => e.innerText).join('\\n')", selector)
}

func (t tab) shows(selector, want string) {
	t.Helper()
	if got := t.text(selector); !strings.Contains(got, want) {
		t.Errorf("%s shows %q, want %q", selector, got, want)
	}
}

func (t tab) click(selector string) {
	t.Helper()
	evaluate[bool](t, "document.querySelector(%q).scrollIntoView({block: 'center'}), true", selector)
	t.do(chromedp.MouseClickXY(t.point(selector, 0.5)))
}

// press sends a key that the page takes for itself. KeyEvent would type its
// character all the same, which a real keyboard does not.
func (t tab) press(key string) {
	t.Helper()
	if _, err := chromedp.Call(t.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: key}); err != nil {
		t.Fatal(err)
	}
}

// point returns the place at some fraction of an element's width, half way down.
func (t tab) point(selector string, fraction float64) (x, y float64) {
	t.Helper()
	box := evaluate[struct{ X, Y, Width, Height float64 }](t, "document.querySelector(%q).getBoundingClientRect().toJSON()", selector)
	return box.X + fraction*box.Width, box.Y + box.Height/2
}

var shownNumber = regexp.MustCompile(`^([\d.,]+) ?([kMGT]?)`)

// equalsSQL checks rows of the page against a query. Each of the query's rows is
// a label, which the page's row starts with, and then the row's figures.
func (t tab) equalsSQL(rows, sql string) {
	t.Helper()
	type row struct {
		Text    string
		Figures []struct{ Exact, Shown string }
	}
	got := evaluate[[]row](t, `[...document.querySelectorAll(%q)].map((row) => ({
		Text: row.innerText.trim(),
		Figures: [...row.querySelectorAll("data")].map((d) => ({Exact: d.value, Shown: d.innerText})),
	}))`, rows)
	want := strings.Split(t.site.Query(sql), "\n")
	if shown, _ := json.Marshal(got); len(got) != len(want) {
		t.Fatalf("%s: the page has %s, and SQL %q", rows, shown, want)
	}
	for i, line := range want {
		fields := strings.Split(line, "\t")
		if label := strings.Fields(got[i].Text)[0]; label != fields[0] || len(got[i].Figures) != len(fields)-1 {
			t.Fatalf("%s: the page has %q, and SQL %q", rows, got[i].Text, line)
		}
		for n, figure := range got[i].Figures {
			wanted, parts := t.number(fields[n+1]), shownNumber.FindStringSubmatch(figure.Shown)
			shown := t.number(strings.ReplaceAll(parts[1], ",", "")) * map[string]float64{"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}[parts[2]]
			if math.Abs(t.number(figure.Exact)-wanted) > 1e-9*wanted || math.Abs(shown-wanted) > 0.005*wanted {
				t.Errorf("%s, %s, figure %d: the page has %v, and SQL %v", rows, fields[0], n+1, figure, wanted)
			}
		}
	}
}

func (t tab) number(text string) float64 {
	t.Helper()
	n, err := strconv.ParseFloat(text, 64)
	if err != nil {
		t.Fatal(err)
	}
	return n
}
