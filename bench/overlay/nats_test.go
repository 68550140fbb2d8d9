package overlay

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weirflow/weir/internal/weirtest"
)

// startNATS links two servers. A message crosses three connections: from the
// publisher, between the servers, and to the subscriber.
func startNATS(b *testing.B, s *sink) *contender {
	c := &contender{sink: s}
	var clients [2]*nats.Conn
	route := weirtest.FreeAddress(b)
	for i, cluster := range []string{"listen: " + route, fmt.Sprintf("listen: %s, routes: [\"nats://%s\"]", weirtest.FreeAddress(b), route)} {
		address, file := weirtest.FreeAddress(b), filepath.Join(b.TempDir(), "nats.conf")
		check(b, os.WriteFile(file, fmt.Appendf(nil, "listen: %s\nwrite_deadline: \"60s\"\ncluster { name: bench, %s }\n", address, cluster), 0o600))
		c.helpers = append(c.helpers, weirtest.Launch(b, exec.Command("nats-server", "--config", file)).PID())
		weirtest.Eventually(b, func() (err error) {
			clients[i], err = nats.Connect("nats://"+address, nats.NoReconnect(), nats.WriteBufferSize(frameSize))
			return err
		})
		b.Cleanup(clients[i].Close)
	}
	subscription, err := clients[1].Subscribe(prefix+">", func(m *nats.Msg) { s.handle(m.Subject, m.Data) })
	check(b, err)
	check(b, subscription.SetPendingLimits(-1, -1))
	_, err = clients[1].Subscribe("ready", func(m *nats.Msg) { _ = m.Respond(nil) })
	check(b, err)
	weirtest.Eventually(b, func() error {
		_, err := clients[0].Request("ready", nil, time.Second)
		return err
	})
	c.publish = clients[0].Publish
	return c
}

// processorTime returns what other processes have used.
func processorTime(b *testing.B, pids []int) (total time.Duration) {
	for _, pid := range pids {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		check(b, err)
		const userField, systemField, tick = 13, 14, 10 * time.Millisecond
		for _, field := range strings.Fields(string(text))[userField : systemField+1] {
			ticks, err := strconv.Atoi(field)
			check(b, err)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}
