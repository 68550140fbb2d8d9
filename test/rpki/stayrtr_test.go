//go:build suite

package rpki

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

// stayrtr serves a local file, since by default it downloads one, and listens on loopback only.
func stayrtr(t *testing.T, address, file string, more ...string) *weirtest.Process {
	return weirtest.Launch(t, exec.Command("stayrtr", append([]string{"-cache", file, "-bind", address, "-metrics.addr", "", "-refresh", "1"}, more...)...))
}

func TestStayRTRWithUpdatesRestartsAndExpiry(t *testing.T) {
	const other = "2a00::/12 48 1"
	address, file := weirtest.FreeAddress(t), filepath.Join(t.TempDir(), "vrps.json")
	replaceFile(t, file, vrpFile(other, "30.0.0.0/16 24 300"))
	cache := stayrtr(t, address, file)
	l := &lab{t: t, Site: weirtest.NewSite(t, "kafka.partitions=1", "enrich.rpki.servers="+address)}
	weir := l.Start("up")
	p := l.connect("edge1", "127.0.0.2").port(1, 100)
	p.announce("30.0.1.0/24", 100, 300)
	p.endTable()
	var want []string
	flowGets := func(state string) {
		t.Helper()
		l.awaitState("30.0.1.1", state)
		want = append(want, fmt.Sprintf("%d\t%s", len(want)+1, state))
		p.send(p, "40.0.0.1", "30.0.1.1", uint64(len(want)), 0)
		l.settle()
	}
	flowGets("valid")

	replaceFile(t, file, vrpFile(other, "30.0.0.0/16 23 300")) // by Serial Notify
	flowGets("invalid")
	replaceFile(t, file, vrpFile(other))
	flowGets("not_found")

	cache.Kill()
	l.awaitProblem("stay in force until")
	flowGets("not_found")
	replaceFile(t, file, vrpFile(other, "30.0.0.0/8 32 0"))
	cache = stayrtr(t, address, file, "-protocol", "0")
	flowGets("invalid")

	cache.Kill()
	replaceFile(t, file, vrpFile(other, "30.0.1.0/24 24 300"))
	cache = stayrtr(t, address, file, "-protocol", "1", "-rtr.refresh", "1", "-rtr.expire", "10")
	flowGets("valid")
	weir.AwaitMetric(2, "weir_rpki_vrps")
	cache.Kill()
	flowGets("")
	l.awaitProblem("expired at")

	l.expect("live", l.Query("SELECT packets, dst_rpki FROM flows ORDER BY packets"), want...)
	l.Run("replay", "--from", "-2h", "--into", "again")
	l.expect("replayed", l.Query("SELECT packets, dst_rpki FROM again.flows ORDER BY packets"), want...)
}
