// Package access decides who may use the console and in which role, and tells
// browsers what its pages may do.
package access

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Policy says who may use the console.
type Policy struct {
	// Hosts are the names by which it may be reached, besides localhost and addresses.
	Hosts []string
	// Password is a token that readers share.
	Password string
	// ProxyHeader names the user in requests from Proxies, which have checked who that is.
	ProxyHeader string
	Proxies     []netip.Prefix
	// GroupsHeader lists that user's groups.
	GroupsHeader string
	Grants       []Grant
}

// Open reports whether anyone who reaches the console is a reader.
func (p Policy) Open() bool {
	return p.Password == "" && p.ProxyHeader == "" && !p.listsReadersOrTenants()
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Guard applies a policy.
type Guard struct {
	policy  Policy
	secrets *secretChecker
	origins http.CrossOriginProtection
}

// NewGuard makes a guard. All that it protects shares one limit on wrong guesses.
func NewGuard(p Policy) *Guard {
	users := map[string]User{}
	for _, g := range p.Grants {
		u, known := p.user(g.Name, func(other Grant) bool { return other.Name == g.Name && other.Role == g.Role })
		if !known { // its role is misspelt
			continue
		}
		u.ID = g.Role + ":" + g.Name
		for _, token := range g.Tokens {
			users[token] = u
		}
	}
	users[p.Password] = User{Role: Reader}
	delete(users, "")
	return &Guard{policy: p, secrets: newSecretChecker(users)}
}

// Protect passes to next the requests that the policy allows, each with its user in its context.
func (g *Guard) Protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentSecurityPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		switch host := (&url.URL{Host: r.Host}).Hostname(); {
		case !g.policy.knowsHost(host):
			http.Error(w, fmt.Sprintf("The console is not set up for the name %q. Add it to console.hosts.", host), http.StatusMisdirectedRequest)
		case fromAnotherSite(r) || g.origins.Check(r) != nil:
			http.Error(w, "Other sites may link to the console, but not load from it or send to it.", http.StatusForbidden)
		default:
			if u, ok := g.Identify(w, r); ok {
				next.ServeHTTP(w, r.WithContext(WithUser(r.Context(), u)))
			}
		}
	})
}

// Identify returns who made a request, or refuses it.
func (g *Guard) Identify(w http.ResponseWriter, r *http.Request) (_ User, ok bool) {
	if name := g.policy.namedByProxy(r); name != "" {
		u, known := g.policy.proxyUser(name, r)
		u.ID = "user:" + name
		if !known {
			http.Error(w, fmt.Sprintf("You are signed in as %q, who has no access here. Ask the network's operator for it.", name), http.StatusForbidden)
		}
		return u, known
	}
	var wait bool
	if secret := Secret(r); secret != "" && len(g.secrets.users) > 0 {
		var u User
		if u, ok, wait = g.secrets.try(peer(r), secret, time.Now()); ok {
			return u, true
		}
	}
	switch {
	case wait:
		w.Header().Set("Retry-After", fmt.Sprint(guessInterval.Seconds()))
		http.Error(w, fmt.Sprintf("Too many wrong passwords came from your address. Try again in %v.", guessInterval), http.StatusTooManyRequests)
	case g.policy.Open():
		return User{Role: Reader}, true
	case len(g.secrets.users) == 0:
		http.Error(w, "Reach the console through its proxy.", http.StatusForbidden)
	default:
		Challenge(w, "Give any user name, and your password or token. A program can send a token as Authorization: Bearer.")
	}
	return User{}, false
}

// Secret returns the password or token that a request carries, or "".
func Secret(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	_, password, _ := r.BasicAuth()
	return password
}

// Challenge makes a browser ask for a password.
func Challenge(w http.ResponseWriter, message string) {
	w.Header().Set("WWW-Authenticate", `Basic realm="Weir", charset="UTF-8"`)
	http.Error(w, message, http.StatusUnauthorized)
}

// knowsHost stops DNS rebinding, in which a stranger's page reaches a private
// address under the stranger's name. That needs a name, so any address is fine.
func (p Policy) knowsHost(host string) bool {
	_, err := netip.ParseAddr(host)
	same := func(name string) bool {
		return strings.EqualFold(strings.TrimSuffix(name, "."), strings.TrimSuffix(host, "."))
	}
	return err == nil || same("localhost") || slices.ContainsFunc(p.Hosts, same)
}

// fromAnotherSite reports a request that a page elsewhere made in the
// background. That page could not read the answer, but it could time it.
func fromAnotherSite(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	return (site == "cross-site" || site == "same-site") && r.Header.Get("Sec-Fetch-Dest") != "document"
}
