package clickhouse_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/docpage"
	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/schemas"
)

var update = flag.Bool("update", false, "rewrite the tables in docs/reference/columns.md")

func documentRow(b *strings.Builder, c schemas.Column, more ...string) {
	typ, doc := c.Type, c.Doc
	if c.Kind == schemas.KindEnum {
		typ, doc = "Enum8", doc+" One of `"+strings.TrimPrefix(strings.Join(c.Values, "`, `"), "`, `")+"`."
	}
	fmt.Fprintf(b, "| %s |\n", strings.Join(append([]string{"`" + c.Name + "`", typ, doc}, more...), " | "))
}

func TestColumnsPageIsCurrent(t *testing.T) {
	var want strings.Builder
	want.WriteString("\n## flows\n")
	builtIn, _ := schemas.FlowColumns(nil, nil)
	for i, c := range builtIn {
		if i == 0 || c.Group != builtIn[i-1].Group {
			fmt.Fprintf(&want, "\n### %s\n\n| column | type | meaning | in rollups |\n|---|---|---|---|\n", c.Group)
		}
		inRollups := ""
		if c.Rollup {
			inRollups = "yes"
		} else if slices.Contains(spread.Counters, c.Name) {
			inRollups = "scaled and summed"
		}
		documentRow(&want, c, inRollups)
	}
	want.WriteString("\n## routes\n\n| column | type | meaning |\n|---|---|---|\n")
	for _, c := range schemas.RouteColumns() {
		documentRow(&want, c)
	}
	docpage.Page{
		Path: "../../../docs/reference/columns.md", Command: "go test ./pipelines/internal/clickhouse -run ColumnsPage -update",
	}.Check(t, want.String(), *update)
}
