package clickhouse_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
)

// The files are those that ClickHouse 26.7 leaves empty when the disk fills during an insert.
func TestWriteReplacesAPartWithEmptyFiles(t *testing.T) {
	s := clickhousetest.Open(t)
	for _, broken := range []struct{ table, files string }{
		{"flows", "data.cmrk*"},
		{"flows", "*.txt"},
		{"flows_1m", "data.*"},
		{"flows_1h", "checksums.txt"},
		{"flows_1h", "*.proj/*.txt"},
	} {
		t.Run(broken.table+" "+broken.files, func(t *testing.T) {
			c := newFixture(t, s)
			c.insert()
			newest := fmt.Sprintf("FROM system.parts WHERE database = currentDatabase() AND table = '%s' AND active AND rows > 0 ORDER BY max_block_number DESC LIMIT 1", broken.table)
			files, err := filepath.Glob(filepath.Join(strings.TrimSpace(clickhousetest.Query(t, s, "SELECT path "+newest)), broken.files))
			if err != nil || len(files) == 0 {
				t.Fatalf("no such files: %v", err)
			}
			for _, file := range files {
				must(t, os.Truncate(file, 0))
			}
			c.run("SYSTEM DROP MARK CACHE")
			must(t, s.Write(t.Context(), enriched(s, c.r, 1), exactlyonce.Attempt{Range: exactlyonce.Range(c.r), Uncertain: true}))
			c.expectOnce()
			expect(t, s, "CHECK TABLE "+broken.table+" SETTINGS check_query_single_value_result = 1", "1")
			c.run("DETACH TABLE "+broken.table+" SYNC", "ATTACH TABLE "+broken.table) // as at the server's next start
			c.expectOnce()
		})
	}
}
