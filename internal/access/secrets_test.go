package access

import (
	"fmt"
	"net/netip"
	"testing"
	"time"
)

func TestSecretCheckerBoundsItsClients(t *testing.T) {
	l, now := newSecretChecker(map[string]User{"sesame": {}}), time.Now()
	host := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }
	for i := range maxClients + freeGuesses {
		l.try(host(i), fmt.Sprint(i), now)
	}
	if _, _, wait := l.try(host(9999), "guess", now); !wait || len(l.clients) > maxClients+1 {
		t.Errorf("with %d clients, one more waits: %v", len(l.clients), wait)
	}
	if _, right, _ := l.try(host(9999), "sesame", now.Add(time.Hour)); !right || len(l.clients) != 0 {
		t.Errorf("an hour later, the password is right: %v, and %d clients are kept", right, len(l.clients))
	}
}
