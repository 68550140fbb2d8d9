package statusreport

import (
	"testing"
	"time"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/kafka"
)

func TestSlotHoldersNameARestartedWorker(t *testing.T) {
	holders := slotHolders{}
	for node, second := range map[string]int64{"killed": 1, "restarted": 2} {
		value, err := (&Report{Report: status.Report{Version: Version, Node: node, Time: time.Unix(second, 0)}, Slot: "enrich-0"}).Marshal()
		if err != nil {
			t.Fatal(err)
		}
		r, err := unmarshal(value)
		if err != nil {
			t.Fatal(err)
		}
		holders.add(r)
	}
	for want, member := range map[string]kafka.Member{
		"restarted":  {ClientID: "killed", Slot: "enrich-0"},
		"unreported": {ClientID: "unreported", Slot: "enrich-1"},
		"dynamic":    {ClientID: "dynamic"},
	} {
		if got := holders.node(member); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
