package overlay

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
)

// startNATS links two servers. A message crosses three connections: from the
// publisher, between the servers, and to the subscriber.
func startNATS(b *testing.B, s *sink) *contender {
	c := &contender{sink: s}
	var clients [2]*nats.Conn
	route := weirtest.FreeAddress(b)
	for i, cluster := range []string{"listen: " + route, fmt.Sprintf("listen: %s, routes: [\"nats://%s\"]", weirtest.FreeAddress(b), route)} {
		address, file := weirtest.FreeAddress(b), filepath.Join(b.TempDir(), "nats.conf")
		isp.Must(b, os.WriteFile(file, fmt.Appendf(nil, "listen: %s\nwrite_deadline: \"60s\"\ncluster { name: bench, %s }\n", address, cluster), 0o600))
		c.helpers = append(c.helpers, weirtest.Launch(b, exec.Command("nats-server", "--config", file)).PID())
		weirtest.Eventually(b, func() (err error) {
			clients[i], err = nats.Connect("nats://"+address, nats.NoReconnect(), nats.WriteBufferSize(frameSize))
			return err
		})
		b.Cleanup(clients[i].Close)
	}
	subscription, err := clients[1].Subscribe(prefix+">", func(m *nats.Msg) { s.handle(m.Subject, m.Data) })
	isp.Must(b, err)
	isp.Must(b, subscription.SetPendingLimits(-1, -1))
	_, err = clients[1].Subscribe("ready", func(m *nats.Msg) { _ = m.Respond(nil) })
	isp.Must(b, err)
	weirtest.Eventually(b, func() error {
		_, err := clients[0].Request("ready", nil, time.Second)
		return err
	})
	c.publish = clients[0].Publish
	return c
}
