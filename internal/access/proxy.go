package access

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

func peer(r *http.Request) netip.Addr {
	from, _ := netip.ParseAddrPort(r.RemoteAddr) // if it is no address, no proxy's prefix holds it
	return from.Addr().Unmap()
}

// local is the address at which a request arrived.
func local(r *http.Request) netip.Addr {
	if at, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
		return at.AddrPort().Addr().Unmap()
	}
	return netip.IPv6Loopback()
}

// namedByProxy returns the user whom a trusted proxy has checked, or "". A header that
// stands twice names nobody, since the proxy may have added to the client's own.
func (p Policy) namedByProxy(r *http.Request) string {
	names := r.Header.Values(p.ProxyHeader)
	if len(names) != 1 || !slices.ContainsFunc(p.Proxies, func(proxy netip.Prefix) bool { return proxy.Contains(peer(r)) }) {
		return ""
	}
	return names[0]
}

// proxyUser finds the role of a user whom the proxy has named.
func (p Policy) proxyUser(name string, r *http.Request) (User, bool) {
	var groups []string
	for _, header := range r.Header.Values(p.GroupsHeader) {
		for group := range strings.SplitSeq(header, ",") {
			groups = append(groups, strings.TrimSpace(group))
		}
	}
	if u, known := p.user(name, func(g Grant) bool {
		return slices.Contains(g.Users, name) || slices.ContainsFunc(g.Groups, func(group string) bool { return slices.Contains(groups, group) })
	}); known {
		return u, true
	}
	// Once customers can pass the proxy, passing it no longer shows that someone is staff.
	return User{Name: name, Role: Reader}, !p.listsReadersOrTenants()
}

func (p Policy) listsReadersOrTenants() bool {
	return slices.ContainsFunc(p.Grants, func(g Grant) bool { return g.Role != Admin })
}
