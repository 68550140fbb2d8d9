//go:build suite && screenshots

package browser

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/weirflow/weir/internal/weirtest"
)

// TestScreenshots remakes the manual's pictures of the demo. Only `task screenshots` builds it.
func TestScreenshots(test *testing.T) {
	t := tab{test, startChromium(test), weirtest.NewSite(test)}
	demo := t.site.Start("demo")
	var attack []string
	weirtest.Eventually(t, func() error {
		attack = regexp.MustCompile(`(?m)^(\w+),.*udp_amplification`).FindStringSubmatch(t.site.Try("attacks", "--format", "csv").Stdout)
		if attack == nil || !strings.Contains(demo.Log(), "Ctrl-C") {
			return errors.New("the demo has no attack under way yet")
		}
		return nil
	})
	t.site.Await("SELECT min(time) < now() - INTERVAL 23 HOUR FROM flows_5m", "1") // the history is written newest first
	for _, p := range []struct {
		name, path string
		card       string // the start of the first card to show; empty shows the page from its top
		height     float64
	}{
		{"billing", "billing?start=-22h&account=Example+Broadband", "", 872},
		{"attack", "attacks?id=" + attack[1], "", 690},
		{"whatif", "whatif?down=" + url.QueryEscape("out_if_name = et-0/0/6"), "", 514},
		{"console", "routes?address=8.8.8.8&from=3h&to=-5m", "Traffic to", 560},
		{"explore", "explore?by=out_if_provider&from=-22h&to=-5m&filter=" + url.QueryEscape("out_if_connectivity = transit"), "", 900},
	} {
		t.open(p.path)
		// The picture has no scroll bar, and lines must wrap alike when the card is measured.
		evaluate[string](t, "document.documentElement.style.scrollbarWidth = 'none'")
		t.await("document.getAnimations().length === 0")
		clip := page.Viewport{Width: evaluate[float64](t, "innerWidth"), Scale: 1}
		if p.card != "" {
			clip.Y = evaluate[float64](t, `[...document.querySelectorAll(".card")].find((c) => c.innerText.startsWith(%q)).getBoundingClientRect().top - 10`, p.card)
		}
		clip.Height = min(p.height, evaluate[float64](t, "document.documentElement.scrollHeight")-clip.Y)
		shot, err := chromedp.Call(t.ctx, page.CaptureScreenshot, page.CaptureScreenshotParams{CaptureBeyondViewport: new(true), Clip: &clip})
		if err == nil {
			err = saveSmall(filepath.Join(weirtest.Root(), "docs", "img", p.name+".png"), shot.Data)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// saveSmall keeps only a picture's 256 commonest colours, which makes the file a third of the size.
func saveSmall(path string, picture []byte) error {
	full, err := png.Decode(bytes.NewReader(picture))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	box, count := full.Bounds(), map[color.Color]int{}
	for y := range box.Dy() {
		for x := range box.Dx() {
			count[full.At(x, y)]++
		}
	}
	colours := slices.SortedFunc(maps.Keys(count), func(a, b color.Color) int { return cmp.Compare(count[b], count[a]) })
	small := image.NewPaletted(box, colours[:min(len(colours), 256)])
	draw.Draw(small, box, full, image.Point{}, draw.Src)
	var file bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestCompression}).Encode(&file, small); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o644)
}
