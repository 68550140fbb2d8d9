package relay

import (
	"fmt"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/overlay"
)

// The other master stands for a second hub, which steps down at the same moment.
func TestTwoEmptyHubsLeaveOneMaster(t *testing.T) {
	t.Parallel()
	core := newSite(t, "core", 0, imports)
	other, err := overlay.Start(overlay.Config{ID: "other", Peers: []string{core.config.Overlay.Listen}, LinkTimeout: time.Minute})
	ok(t, err)
	defer other.Close()
	awaitMasters := func(want string) {
		t.Helper()
		weirtest.Eventually(t, func() error {
			if got := fmt.Sprint(other.Masters(NetworksStore)); got != want {
				return fmt.Errorf("the masters are %s, want %s", got, want)
			}
			return nil
		})
	}
	awaitMasters("[core]")
	store, err := other.Master(t.Context(), NetworksStore, nil)
	ok(t, err)
	awaitMasters("[other]")
	store.Close()
	awaitMasters("[core]")
}
