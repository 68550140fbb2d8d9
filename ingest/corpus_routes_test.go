package ingest_test

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

func spaced[T any](values []T) string { return strings.Trim(fmt.Sprint(values), "[]") }

// capturedRoutes returns a capture's IP routes, in the columns of expected.tsv.
func capturedRoutes(t *testing.T, path string) (rows [][]string) {
	capture, err := ingest.OpenCapture(openCorpusFile(t, path))
	if err != nil {
		t.Fatal(err)
	}
	emit := func(u *schemas.RouteUpdate) {
		for _, r := range u.Routes {
			row := []string{u.Action.String(), u.Peer.Addr.String(), u.Peer.RD.String(), u.RIB.String(), u.Family.String(),
				r.RD.String(), r.Prefix.String(), u.NextHop.String(), "", ""}
			if a := u.Attributes; a != nil {
				row[8], row[9] = spaced(a.ASPath), spaced(a.Communities)
			}
			if u.Family != schemas.EVPN {
				rows = append(rows, row)
			}
		}
	}
	parsers := map[int]*ingest.BMPParser{}
	for {
		item, err := capture.Next()
		if errors.Is(err, io.EOF) {
			return rows
		} else if err != nil {
			t.Fatal(err)
		}
		if parsers[item.Stream] == nil {
			parsers[item.Stream] = ingest.NewBMPParser(ingest.AddPathAuto)
		}
		for b := item.Payload; item.BMP && len(b) > 0; {
			n, _ := ingest.SplitBMP(b)
			if err := parsers[item.Stream].Parse(item.Time, b[:n], emit); err != nil {
				t.Fatal(err)
			}
			b = b[n:]
		}
	}
}

func TestBMPCorpus(t *testing.T) {
	for _, path := range corpusFiles(t, "bmp/*/expected.tsv", "joined/*/expected-bmp.tsv") {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			t.Parallel()
			got := capturedRoutes(t, filepath.Join(filepath.Dir(path), "capture.pcap"))
			lines := bufio.NewScanner(openCorpusFile(t, path))
			lines.Scan() // the header
			for ; lines.Scan(); got = got[1:] {
				want := strings.Split(strings.ReplaceAll(lines.Text(), "\t::ffff:", "\t"), "\t")
				if len(got) == 0 || !slices.EqualFunc(got[0], want, func(got, want string) bool { return want == "" || got == want }) {
					t.Fatalf("got %q\nwant %q", got[:min(len(got), 1)], want)
				}
			}
			if len(got) > 0 {
				t.Errorf("%d routes too many", len(got))
			}
		})
	}
}

func TestBMPVersion4Corpus(t *testing.T) {
	for _, path := range corpusFiles(t, "bmp/v4-*/capture.pcap") {
		rows := capturedRoutes(t, path)
		for _, row := range rows { // both routers have only these
			if !slices.Contains([]string{"111.1.1.1/32", "111.1.1.2/32", "112.1.1.1/32"}, row[6]) {
				t.Errorf("%s: route %q", path, row)
			}
		}
		if len(rows) < 3 {
			t.Errorf("%s has %d routes", path, len(rows))
		}
	}
}

// bgpdumpRoute rewrites a line of `bgpdump -m` as mrtRoute writes it, or as "".
func bgpdumpRoute(line string) string {
	f := strings.Split(line, "|")
	if f[2] == "STATE" {
		return ""
	}
	pathID := "0"
	if strings.HasSuffix(f[0], "_AP") {
		pathID = f[6]
		f = slices.Delete(f, 6, 7)
	}
	route := fmt.Sprint(netip.MustParseAddr(f[3]), " ", f[4], " ", netip.MustParsePrefix(f[5]).Masked(), " ", pathID)
	if f[2] == "W" {
		return route
	}
	hop := netip.MustParseAddr(f[8]).Unmap()
	if f[8] == "255.255.255.255" { // its word for none
		hop = netip.Addr{}
	}
	return strings.Join([]string{route, fromBGPDump.Replace(f[6]), f[7], hop.String(), f[10], fromBGPDump.Replace(f[11])}, "|")
}

var fromBGPDump = strings.NewReplacer("{", "", "}", "", ",", " ", "no-export", "65535:65281", "no-advertise", "65535:65282", "local-AS", "65535:65283")

func mrtRoute(u *schemas.RouteUpdate, r schemas.NLRI) string {
	route := fmt.Sprint(u.Peer.Addr, " ", u.Peer.AS, " ", r.Prefix, " ", r.PathID)
	if a := u.Attributes; a != nil {
		origin := []string{"IGP", "EGP", "INCOMPLETE"}[a.Origin]
		return strings.Join([]string{route, spaced(a.ASPath), origin, u.NextHop.String(), fmt.Sprint(a.MED), spaced(a.Communities)}, "|")
	}
	return route
}

func TestMRTCorpus(t *testing.T) {
	for _, path := range corpusFiles(t, "mrt/*/expected.txt.gz") {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			t.Parallel()
			unpacked, err := gzip.NewReader(openCorpusFile(t, path))
			if err != nil {
				t.Fatal(err)
			}
			lines := bufio.NewScanner(unpacked)
			next := func() (route string) {
				for route == "" && lines.Scan() {
					route = bgpdumpRoute(lines.Text())
				}
				return route
			}
			dump := openCorpusFile(t, filepath.Join(filepath.Dir(path), "dump.mrt.gz"))
			err = ingest.ReadMRT(dump, 1, 0, func(record *schemas.BMPRecord) error {
				return errors.Join(ingest.ParseMRT(record.Time, record.Payload, func(u *schemas.RouteUpdate, _ bool) {
					for _, r := range u.Routes {
						if got, want := mrtRoute(u, r), next(); got != want {
							t.Fatalf("got %s\nwant %s", got, want)
						}
					}
				})...)
			})
			if missing := next(); err != nil || missing != "" {
				t.Errorf("error %v; first route missing: %q", err, missing)
			}
		})
	}
}
