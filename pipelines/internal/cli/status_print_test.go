package cli

import (
	"bytes"
	"fmt"
	"net/netip"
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

func TestPrintStatusSummarizesManyExporters(t *testing.T) {
	o := status.Overview{Problems: []status.Problem{{Subject: "partition 3", What: "It is stalled."}}}
	for i := range 5000 {
		addr := netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)})
		o.Exporters = append(o.Exporters, status.Exporter{Addr: addr, Flows: uint64(i)})
		for _, advice := range []string{"Send BMP.", "Check NTP."} {
			o.Problems = append(o.Problems, status.Problem{Subject: "exporter " + addr.String(), What: fmt.Sprint("It is off by ", i), Advice: advice})
		}
	}
	var out bytes.Buffer
	if err := printStatus(&out, output.Table, &o); err != nil || strings.Count(out.String(), "\n") > 45 {
		t.Fatalf("%d lines, %v", strings.Count(out.String(), "\n"), err)
	}
	for _, want := range []string{"5,000 in all, with 12,497,500 flows", "10.0.19.135", "5,000 exporters, such as 10.0.0.0,", "Send BMP.", "Check NTP.", "It is stalled.", "all 10,001"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is not in\n%s", want, &out)
		}
	}
	out.Reset()
	if err := statusSections[0].print(&out, output.Table, &o, false); err != nil || strings.Count(out.String(), "\n") != 5001 {
		t.Errorf("the exporters alone are %d lines, %v", strings.Count(out.String(), "\n"), err)
	}
}
