package access

import (
	"fmt"
	"net/netip"
	"testing"
	"time"
)

func TestGuessersAreBounded(t *testing.T) {
	l, now := newLock("sesame"), time.Now()
	host := func(i int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(i >> 8), byte(i)}) }
	for i := range maxGuessers + freeGuesses {
		l.try(host(i), fmt.Sprint(i), now)
	}
	if _, wait := l.try(host(9999), "guess", now); !wait || len(l.guessers) > maxGuessers+1 {
		t.Errorf("with %d guessers, one more waits: %v", len(l.guessers), wait)
	}
	if right, _ := l.try(host(9999), "sesame", now.Add(time.Hour)); !right || len(l.guessers) != 0 {
		t.Errorf("an hour later, the password is right: %v, and %d guessers are kept", right, len(l.guessers))
	}
}
