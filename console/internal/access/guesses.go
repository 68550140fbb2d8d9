package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"maps"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	freeGuesses   = 10
	guessInterval = 6 * time.Second // after those
	maxGuessers   = 4096            // further ones share one allowance
)

// lock checks passwords, and limits the wrong ones from each client.
type lock struct {
	password [sha256.Size]byte // hashes have one length, so comparing them takes constant time

	mu       sync.Mutex
	guessers map[netip.Prefix]*guesser
}

type guesser struct {
	allowance *rate.Limiter
	last      [sha256.Size]byte // a browser repeats an old password in every request
}

func newLock(password string) *lock {
	return &lock{password: sha256.Sum256([]byte(password)), guessers: map[netip.Prefix]*guesser{}}
}

// try reports whether a password is right. A client that has used up its guesses
// must wait, and learns nothing until then.
func (l *lock) try(from netip.Addr, password string, now time.Time) (right, wait bool) {
	given := sha256.Sum256([]byte(password))
	client, _ := from.Prefix(min(from.BitLen(), 64)) // one IPv6 host can use a whole /64
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.guessers[client] == nil && len(l.guessers) >= maxGuessers {
		maps.DeleteFunc(l.guessers, func(_ netip.Prefix, g *guesser) bool { return g.allowance.TokensAt(now) >= freeGuesses })
		if len(l.guessers) >= maxGuessers {
			client = netip.Prefix{}
		}
	}
	g := l.guessers[client]
	switch {
	case g != nil && g.allowance.TokensAt(now) < 1:
		return false, true
	case subtle.ConstantTimeCompare(given[:], l.password[:]) == 1:
		return true, false
	case g == nil:
		g = &guesser{allowance: rate.NewLimiter(rate.Every(guessInterval), freeGuesses)}
		l.guessers[client] = g
	}
	if given != g.last {
		g.last = given
		g.allowance.AllowN(now, 1)
	}
	return false, false
}
