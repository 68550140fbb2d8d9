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
	maxClients    = 4096            // further ones share one allowance
)

// passwordChecker checks passwords, and limits the wrong ones from each client.
type passwordChecker struct {
	password [sha256.Size]byte // hashes have one length, so comparing them takes constant time

	mu      sync.Mutex
	clients map[netip.Prefix]*clientGuesses
}

type clientGuesses struct {
	allowance *rate.Limiter
	last      [sha256.Size]byte // a browser repeats an old password in every request
}

func newPasswordChecker(password string) *passwordChecker {
	return &passwordChecker{password: sha256.Sum256([]byte(password)), clients: map[netip.Prefix]*clientGuesses{}}
}

// try reports whether a password is right. A client that has used up its guesses
// must wait, and learns nothing until then.
func (l *passwordChecker) try(from netip.Addr, password string, now time.Time) (right, wait bool) {
	given := sha256.Sum256([]byte(password))
	client, _ := from.Prefix(min(from.BitLen(), 64)) // one IPv6 host can use a whole /64
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.clients[client] == nil && len(l.clients) >= maxClients {
		maps.DeleteFunc(l.clients, func(_ netip.Prefix, g *clientGuesses) bool { return g.allowance.TokensAt(now) >= freeGuesses })
		if len(l.clients) >= maxClients {
			client = netip.Prefix{}
		}
	}
	g := l.clients[client]
	switch {
	case g != nil && g.allowance.TokensAt(now) < 1:
		return false, true
	case subtle.ConstantTimeCompare(given[:], l.password[:]) == 1:
		return true, false
	case g == nil:
		g = &clientGuesses{allowance: rate.NewLimiter(rate.Every(guessInterval), freeGuesses)}
		l.clients[client] = g
	}
	if given != g.last {
		g.last = given
		g.allowance.AllowN(now, 1)
	}
	return false, false
}
