package collect

import (
	"context"
	"errors"
	"time"

	"github.com/weirflow/weir/ingest"
)

// bmpProtocol frames BMP, and says nothing in return.
type bmpProtocol struct{ *session }

func (c *collector) listenBMP(ctx context.Context) error {
	l := c.newRouteListener("BMP", "weir_collect_bmp_sessions", "weir_collect_bmp_messages_total", "BMP messages received.")
	l.admit = func(s *session) (protocol, error) {
		if !c.allows(s.addr) {
			c.drops.notAllowed.Add(1)
			return nil, errors.New("not in collect.allow")
		}
		return bmpProtocol{s}, nil
	}
	return l.listen(ctx, "collect.bmp_listen", c.env.Config.Collect.BMPListen)
}

func (p bmpProtocol) receive(b []byte) (used int, messages []byte, err error) {
	n, err := ingest.SplitBMP(b)
	for ; n > 0; n, err = ingest.SplitBMP(b[used:]) {
		used += n
	}
	if err != nil {
		p.drops.badFraming.Add(1)
	}
	return used, b[:used], err
}

// BMP has no keepalive, so a router that has spoken may be quiet for ever.
func (p bmpProtocol) timeout() (time.Duration, bool) { return messageTimeout, p.opened() }

func (p bmpProtocol) close(error) { _ = p.conn.Close() }
