package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/status"
)

func TestPrintStatusEscapesRouterText(t *testing.T) {
	const name = "edge\x1b[2J"
	o := status.Overview{Routers: []status.Router{{Name: name}}, Problems: []status.Problem{{Subject: name, What: name, Advice: name}}}
	var out bytes.Buffer
	if err := printStatus(&out, output.Table, &o); err != nil || strings.Contains(out.String(), "\x1b") || strings.Count(out.String(), "edge") != 4 {
		t.Errorf("%q, %v", out.String(), err)
	}
}
