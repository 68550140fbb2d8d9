package ingest_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

// TestPublicFlowCaptures compares the flows of real equipment with TShark's
// reading of them. A capture without expected values must still give flows.
func TestPublicFlowCaptures(t *testing.T) {
	for _, path := range corpusFiles(t, "[fj]*/*/capture.pcap") {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			got := forwardFlows(t, path)
			want, found := expectedFlows(t, filepath.Dir(path))
			if !found {
				if len(got) == 0 || slices.ContainsFunc(got, func(row []string) bool { return row[0] == "invalid IP" }) {
					t.Errorf("want flows that all have a source, got %v", got)
				}
				return
			}
			if len(got) != len(want) {
				t.Errorf("got %d flows, want %d", len(got), len(want))
			}
			for _, row := range want {
				i := slices.IndexFunc(got, func(cells []string) bool {
					return slices.EqualFunc(row, cells, func(want, got string) bool { return want == "" || want == got })
				})
				if i < 0 {
					t.Fatalf("no flow matches %q; the next is %q", row, got[:min(1, len(got))])
				}
				got = slices.Delete(got, i, i+1)
			}
		})
	}
}

func forwardFlows(t *testing.T, path string) (rows [][]string) {
	capture, err := ingest.OpenCapture(openCorpusFile(t, path))
	if err != nil {
		t.Fatal(err)
	}
	decoder := ingest.NewDecoder(ingest.DecoderConfig{OnProblem: func(p ingest.Problem) { t.Logf("%s: %v", p.Reason, p.Err) }})
	for {
		item, err := capture.Next()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				t.Log(err)
			}
			return rows
		}
		if item.BMP {
			continue
		}
		for _, f := range decoder.Decode(nil, &schemas.Datagram{Time: item.Time, Source: item.Source, Payload: item.Payload}) {
			var row []string
			for _, v := range []any{f.SrcAddr, f.DstAddr, f.Proto, f.SrcPort, f.DstPort, f.Bytes, f.Packets, f.InIf, f.OutIf, f.SamplingRate} {
				row = append(row, fmt.Sprint(v))
			}
			if !f.Reverse {
				rows = append(rows, row)
			}
		}
	}
}

func expectedFlows(t *testing.T, dir string) (rows [][]string, found bool) {
	for _, name := range []string{"expected-lenient.tsv", "expected-flows.tsv", "expected.tsv"} {
		if file, err := os.Open(filepath.Join(dir, name)); err == nil {
			defer file.Close()
			r := csv.NewReader(file)
			r.Comma = '\t'
			if rows, err = r.ReadAll(); err != nil {
				t.Fatal(err)
			}
			return rows[1:], true
		}
	}
	return nil, false
}
