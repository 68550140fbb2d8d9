package console

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Port 3 has a VLAN for each of two customers. Port 4 has one customer, whose labels are lost for a while, twice.
func TestCountersOfATrunkAreNotAVLANs(t *testing.T) {
	var flows []schemas.Flow
	for i := range 300 {
		add := func(index uint32, provider string, mbps uint64) {
			flows = append(flows, flow(0, mbps*perMbps, func(f *schemas.Flow) {
				f.Time, f.Packets = schemas.At(longDay.Add(time.Duration(i)*5*time.Minute)), mbps*perMbps/1000
				f.InIf, f.InInterface = index, &schemas.Interface{Name: fmt.Sprint("et-", index), Boundary: "external", Provider: provider}
			}))
		}
		add(3, "small", 10)
		add(3, "large", 90)
		add(4, map[bool]string{false: "whole"}[i%150 >= 20 && i%150 < 28], 50)
	}
	type keys = map[string]string
	f := newFixture(t, flows, billingOf(
		keys{"name": "VLAN", "filter": "in_if_provider = small", "method": "in"},
		keys{"name": "VLAN by counters", "filter": "in_if_provider = small", "source": "counters"},
		keys{"name": "the rest by counters", "filter": "in_if_provider = large", "source": "fill"},
		keys{"name": "trunk", "filter": "in_if_provider in (small, large)", "source": "counters", "layer": "ip"},
		keys{"name": "whole", "filter": "in_if_provider = whole", "source": "counters", "layer": "ip"},
	)...)
	f.addCounters(1, 3, 6, "large", 100, "1")
	f.addCounters(1, 4, 6, "whole", 50, "1")
	bills := f.bills(thatDay...)
	for name, want := range map[string]string{
		"VLAN": "10 ", "trunk": "100 0 100 300 0", "whole": "50 0 50 300 0",
		"VLAN by counters": "It has only a part of 192.0.2.1 et-3", "the rest by counters": "It has only a part of 192.0.2.1 et-3",
	} {
		if got := billText(bills[name]); !strings.HasPrefix(got, want) {
			t.Errorf("%s: %s, want %s", name, got, want)
		}
	}
	if b := bills["VLAN"]; b.CounterRatio != nil || !strings.Contains(fmt.Sprint(b.Notes), "not compared") {
		t.Errorf("a VLAN has the ratio %v, and the notes %q", b.CounterRatio, b.Notes)
	}
	for filter, want := range map[string]bool{"in_if_provider = small": false, "in_if_provider = whole": true, "in_if_name = et-3": true} {
		line := ask[struct{ Counters []*float64 }](f, "series", append(thatDay, "filter", filter, "step", "1h")...).Counters
		f.equal("a line of counters for "+filter, len(line) > 0, want)
	}
}
