package weirtest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// FreeAddress returns a loopback host:port that is free for both TCP and UDP.
//
// The port lies below the range that outgoing connections draw from, so a
// server can be restarted on it. A socket on the port just above reserves it
// against other tests until this one ends.
func FreeAddress(tb testing.TB) string {
	tb.Helper()
	for range 1000 {
		port := 12000 + 2*rand.IntN(10000)
		claim, err := net.ListenPacket("udp", loopback(port+1))
		if err != nil {
			continue
		}
		tb.Cleanup(func() { _ = claim.Close() })
		if address := loopback(port); free(address) {
			return address
		}
	}
	tb.Fatal("no free port on loopback")
	return ""
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }

func free(address string) bool {
	tcp, err := net.Listen("tcp", address)
	if err != nil {
		return false
	}
	defer tcp.Close()
	udp, err := net.ListenPacket("udp", address)
	if err != nil {
		return false
	}
	defer udp.Close()
	return true
}
