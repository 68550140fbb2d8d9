package health

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirflow/weir/internal/status"
)

func TestARestartedWorkerIsNamedByItsSlot(t *testing.T) {
	holders := slotHolders{}
	for node, second := range map[string]int64{"killed": 1, "restarted": 2} {
		value, err := pack(&published{Report: status.Report{Version: reportVersion, Node: node, Time: time.Unix(second, 0)}, Slot: "enrich-0"})
		if err != nil {
			t.Fatal(err)
		}
		r, err := unpack(value)
		if err != nil {
			t.Fatal(err)
		}
		holders.add(r)
	}
	for want, member := range map[string]kadm.DescribedGroupMember{
		"restarted":  {ClientID: "killed", InstanceID: new("enrich-0")},
		"unreported": {ClientID: "unreported", InstanceID: new("enrich-1")},
		"dynamic":    {ClientID: "dynamic"},
	} {
		if got := holders.node(member); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
