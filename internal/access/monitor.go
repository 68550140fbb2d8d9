package access

import (
	"net/http"
	"slices"
)

// Monitor guards what a process tells about itself: its metrics and its status.
type Monitor struct {
	guard *Guard
}

// NewMonitor admits a policy's operators, and whoever has a token, which may be empty.
func NewMonitor(p Policy, token string) Monitor {
	if token != "" {
		p.Grants = append(slices.Clip(p.Grants), Grant{Name: "metrics", Role: Reader, Tokens: []string{token}})
	}
	return Monitor{NewGuard(p)}
}

// Metrics guards a handler that is open where the console is.
func (m Monitor) Metrics(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if u, ok := m.guard.Identify(w, r); ok && u.Role == Tenant {
			http.Error(w, "This is for the network's operators.", http.StatusForbidden)
		} else if ok {
			next.ServeHTTP(w, r)
		}
	})
}

// Status is Metrics, but with no password it answers only its own host, unless it is for everyone.
func (m Monitor) Status(next http.Handler, everyone bool) http.Handler {
	if !m.guard.policy.Open() {
		return m.Metrics(next)
	}
	return m.guard.Protect(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !everyone && !peer(r).IsLoopback() && peer(r) != local(r) {
			http.Error(w, "To read the status from another host, set http.metrics_token.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}))
}
