// Package access decides who may use the console, and tells browsers what its
// pages may do.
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

// Policy says who may use the console. With neither a password nor a proxy,
// anyone who reaches it may.
type Policy struct {
	// Hosts are the names by which it may be reached, besides localhost and addresses.
	Hosts []string
	// Password is asked for with HTTP basic authentication, under any user name.
	Password string
	// ProxyHeader names the user in requests from Proxies, which have checked who that is.
	ProxyHeader string
	Proxies     []netip.Prefix
}

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

// Guard passes to next the requests that the policy allows.
func Guard(p Policy, next http.Handler) http.Handler {
	passwords := newPasswordChecker(p.Password)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentSecurityPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		switch host := (&url.URL{Host: r.Host}).Hostname(); {
		case !p.knowsHost(host):
			http.Error(w, fmt.Sprintf("The console is not set up for the name %q. Add it to console.hosts.", host), http.StatusMisdirectedRequest)
		case fromAnotherSite(r):
			http.Error(w, "Other sites may link to the console, but not load from it.", http.StatusForbidden)
		case p.Password == "" && p.ProxyHeader == "", p.checkedByProxy(r):
			next.ServeHTTP(w, r)
		case p.Password != "":
			passwords.guard(w, r, next)
		default:
			http.Error(w, "Reach the console through its proxy.", http.StatusForbidden)
		}
	})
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

func peer(r *http.Request) netip.Addr {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // if it is no address, no proxy's prefix holds it
	return from.Addr().Unmap()
}

// checkedByProxy reports whether a trusted proxy has checked the user.
func (p Policy) checkedByProxy(r *http.Request) bool {
	return r.Header.Get(p.ProxyHeader) != "" && slices.ContainsFunc(p.Proxies, func(proxy netip.Prefix) bool { return proxy.Contains(peer(r)) })
}

// guard passes a request on if it has the password.
func (l *passwordChecker) guard(w http.ResponseWriter, r *http.Request, next http.Handler) {
	var right, wait bool
	if _, password, given := r.BasicAuth(); given {
		right, wait = l.try(peer(r), password, time.Now())
	}
	switch {
	case right:
		next.ServeHTTP(w, r)
	case wait:
		w.Header().Set("Retry-After", fmt.Sprint(guessInterval.Seconds()))
		http.Error(w, fmt.Sprintf("Too many wrong passwords came from your address. Try again in %v.", guessInterval), http.StatusTooManyRequests)
	default:
		w.Header().Set("WWW-Authenticate", `Basic realm="Weir", charset="UTF-8"`)
		http.Error(w, "Give any user name, and the password in console.password.", http.StatusUnauthorized)
	}
}
