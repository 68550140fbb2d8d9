package stage

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// ListenError words a failure to listen on the address that a config key gave.
func ListenError(key, address string, err error) error {
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%s: %s is in use; stop the program that has it, or set another address", key, address)
	}
	return fmt.Errorf("%s: %w", key, err)
}

// route tells a page that is not there yet from one that does not exist.
func (e *Env) route(w http.ResponseWriter, r *http.Request) {
	if _, pattern := e.Mux.Handler(r); pattern == "" && e.isStarting() {
		w.Header().Set("Retry-After", "5")
		http.Error(w, "Weir is starting. Try again in a moment.", http.StatusServiceUnavailable)
		return
	}
	e.Mux.ServeHTTP(w, r)
}

// serveHTTP serves metrics, probes and whatever else is on e.Mux, until ctx ends.
func (e *Env) serveHTTP(ctx context.Context, l net.Listener) error {
	e.Mux.Handle("GET /metrics", e.Monitor.Metrics(promhttp.HandlerFor(e.Metrics, promhttp.HandlerOpts{})))
	e.Mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	e.Mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if waiting := e.Ready.Waiting(); len(waiting) > 0 {
			http.Error(w, "waiting for "+strings.Join(waiting, ", "), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	server := &http.Server{Handler: http.HandlerFunc(e.route), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	server.ErrorLog = slog.NewLogLogger(e.Log.Handler(), slog.LevelDebug) // mostly strangers' failed handshakes
	if e.tls != nil {
		l = tls.NewListener(l, e.tls)
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("http.listen: %w", err)
	}
	return nil
}
