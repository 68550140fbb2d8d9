package weirtest

import (
	"net"
	"testing"
)

// Dial connects from a loopback address, such as 127.0.0.2, which stands for a
// router. The connection closes with the test.
func Dial(tb testing.TB, network, from, to string) net.Conn {
	tb.Helper()
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	if network == "udp" {
		dialer.LocalAddr = &net.UDPAddr{IP: net.ParseIP(from)}
	}
	conn, err := dialer.Dial(network, to)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Send writes each message to a connection.
func Send(tb testing.TB, conn net.Conn, messages ...[]byte) {
	tb.Helper()
	for _, message := range messages {
		if _, err := conn.Write(message); err != nil {
			tb.Fatal(err)
		}
	}
}
