package collect

import (
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/sockets"
)

func dialSigned(t *testing.T, to, password string, wait time.Duration) (net.Conn, error) {
	dialer := net.Dialer{Timeout: wait, LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 1, 1)}, Control: func(_, _ string, raw syscall.RawConn) error {
		if password == "" {
			return nil
		}
		return sockets.ControlRaw(raw, func(fd int) error { return sockets.SetMD5Key(fd, netip.MustParsePrefix("127.0.0.1/32"), password) })
	}}
	conn, err := dialer.DialContext(t.Context(), "tcp", to)
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func TestMD5AdmitsOnlySignedConnections(t *testing.T) {
	t.Parallel()
	peer := netip.MustParseAddr("127.0.1.1")
	for _, address := range []string{"127.0.0.1:0", "[::]:0"} { // IPv4, and both families
		l, err := sockets.New(slog.Default(), "").ListenTCP(t.Context(), address)
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		_, port, _ := net.SplitHostPort(l.Addr().String())
		to := "127.0.0.1:" + port
		_, earlyErr := dialSigned(t, to, "", weirtest.Timeout)
		err = prepareForBGP(l, []config.BGPPeer{{Subnet: subnet("127.0.1.0/24"), Password: "right"}, {Subnet: subnet("2001:db8::/32"), Password: "other"}})
		if err = errors.Join(earlyErr, err); err == nil {
			_, err = dialSigned(t, to, "right", weirtest.Timeout)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, signed := range []bool{false, true} {
			conn, err := l.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if err := checkSigned(conn, peer, "right"); (err == nil) != signed {
				t.Errorf("on %v, signed: %v, and the check gives %v", l.Addr(), signed, err)
			}
		}
		for _, password := range []string{"", "wrong"} {
			if _, err := dialSigned(t, to, password, 200*time.Millisecond); err == nil {
				t.Errorf("%v took the password %q", l.Addr(), password)
			}
		}
	}
}
