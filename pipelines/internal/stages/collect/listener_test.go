package collect

import (
	"errors"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/routes/bmplog"
	"github.com/weirflow/weir/schemas"
)

func (f *fixture) dialBMPFrom(addr string, messages ...[]byte) net.Conn {
	conn := weirtest.Dial(f, "tcp", addr, f.env.Config.Collect.BMPListen)
	weirtest.Send(f, conn, messages...)
	return conn
}

// awaitRecords waits until a router has n records of a kind in Kafka, and returns the last.
func (f *fixture) awaitRecords(router string, kind schemas.BMPKind, n int) (last schemas.BMPRecord) {
	f.Helper()
	weirtest.Eventually(f, func() error {
		count := 0
		for _, value := range f.values(schemas.TopicBMP) {
			var r schemas.BMPRecord
			if r.ParseRecord(value) == nil && r.Router.Addr.String() == router && r.Kind == kind {
				last, count = r, count+1
			}
		}
		if count != n {
			return fmt.Errorf("%s has %d records of kind %d, want %d", router, count, kind, n)
		}
		return nil
	})
	return last
}

func TestListenerIsNotLockedBySilentConnectionsOfOneAddress(t *testing.T) {
	t.Parallel()
	f := bind(t, func(c *config.Collect) { c.MaxSessions = 20 })
	defer f.run()()
	quiet := f.dialBMPFrom("127.0.0.2", message(10))
	f.awaitRecords("127.0.0.2", schemas.BMPMessages, 1)
	for range 100 {
		f.dialBMPFrom("127.0.0.66")
	}
	f.dialBMPFrom("127.0.0.3", weirtest.Announcement(1))
	f.awaitRecords("127.0.0.3", schemas.BMPMessages, 1)
	weirtest.Send(t, quiet, weirtest.Announcement(1))
	f.awaitRecords("127.0.0.2", schemas.BMPMessages, 2)
	if n := f.dropped("session_displaced"); n != 100-maxPerAddress {
		t.Errorf("%d connections were displaced", n)
	}
}

func TestListenerKeepsPlacesOnlyForRoutersWithRoutes(t *testing.T) {
	t.Parallel()
	f := bind(t, func(c *config.Collect) { c.MaxSessions = 2 })
	defer f.run()()
	first := f.dialBMPFrom("127.0.0.2", weirtest.Announcement(1))
	f.awaitRecords("127.0.0.2", schemas.BMPMessages, 1)
	idle := f.dialBMPFrom("127.0.0.66", message(10))
	f.awaitRecords("127.0.0.66", schemas.BMPMessages, 1)
	f.dialBMPFrom("127.0.0.3", weirtest.Announcement(1))
	f.awaitRecords("127.0.0.3", schemas.BMPMessages, 1)
	f.awaitClose(idle)
	f.awaitClose(f.dialBMPFrom("127.0.0.4"))
	weirtest.Send(t, first, weirtest.Announcement(2))
	if f.awaitRecords("127.0.0.2", schemas.BMPMessages, 2); f.dropped("bmp_session_limit") != 1 {
		t.Error("the refusal was not counted")
	}
}

func TestTimeoutSparesAQuietRouter(t *testing.T) {
	defer func(was time.Duration) { messageTimeout = was }(messageTimeout)
	messageTimeout = time.Second
	f := bind(t)
	defer f.run()()
	quiet := f.dialBMPFrom("127.0.0.2", message(10))
	f.awaitRecords("127.0.0.2", schemas.BMPMessages, 1)
	silent, stalled := f.dialBMPFrom("127.0.0.3"), f.dialBMPFrom("127.0.0.4", message(10), message(100)[:50])
	f.awaitClose(silent)
	f.awaitClose(stalled)
	weirtest.Send(t, quiet, message(100)[:50])
	time.Sleep(10 * time.Millisecond) // so that the halves are read apart
	weirtest.Send(t, quiet, message(100)[50:])
	if f.awaitRecords("127.0.0.2", schemas.BMPMessages, 2); f.dropped("session_timeout") != 2 {
		t.Errorf("%d timeouts were counted", f.dropped("session_timeout"))
	}
}

func TestResendRequestClosesOnlyItsSession(t *testing.T) {
	t.Parallel()
	f := bind(t)
	defer f.run()()
	incomplete, other := f.dialBMPFrom("127.0.0.2", message(10)), f.dialBMPFrom("127.0.0.3", message(10))
	wanted, spared := f.awaitRecords("127.0.0.2", schemas.BMPOpened, 1), f.awaitRecords("127.0.0.3", schemas.BMPOpened, 1)
	log, err := bmplog.Open(t.Context(), f.env.Kafka, f.env.Config, f.env.Log)
	if err != nil {
		t.Fatal(err)
	}
	defer log.Client.Close()
	if err := errors.Join(log.RequestResend(t.Context(), spared.Router, spared.Session-1), log.RequestResend(t.Context(), wanted.Router, wanted.Session)); err != nil {
		t.Fatal(err)
	}
	f.awaitClose(incomplete)
	weirtest.Send(t, other, message(10))
	f.awaitRecords("127.0.0.3", schemas.BMPMessages, 2)
}
