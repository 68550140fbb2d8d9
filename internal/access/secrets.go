package access

import (
	"crypto/sha256"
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

	// A secret this long cannot be guessed, so a neighbour's wrong guesses need not lock its holder out.
	unguessableLength = 32
)

// secretChecker checks passwords and tokens, and limits the wrong ones from each client.
type secretChecker struct {
	users map[[sha256.Size]byte]User // by hash, so that the time of a lookup tells nothing of a secret

	mu      sync.Mutex
	clients map[netip.Prefix]*clientGuesses
}

type clientGuesses struct {
	allowance *rate.Limiter
	last      [sha256.Size]byte // a browser repeats an old password in every request
}

func newSecretChecker(users map[string]User) *secretChecker {
	l := &secretChecker{users: map[[sha256.Size]byte]User{}, clients: map[netip.Prefix]*clientGuesses{}}
	for secret, u := range users {
		l.users[sha256.Sum256([]byte(secret))] = u
	}
	return l
}

// try returns whose a secret is. A client that has used up its guesses must
// wait, and learns nothing until then.
func (l *secretChecker) try(from netip.Addr, secret string, now time.Time) (u User, right, wait bool) {
	given := sha256.Sum256([]byte(secret))
	if u, right = l.users[given]; right && len(secret) >= unguessableLength {
		return u, true, false
	}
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
		return User{}, false, true
	case right:
		return u, true, false
	case g == nil:
		g = &clientGuesses{allowance: rate.NewLimiter(rate.Every(guessInterval), freeGuesses)}
		l.clients[client] = g
	}
	if given != g.last {
		g.last = given
		g.allowance.AllowN(now, 1)
	}
	return User{}, false, false
}
