package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
)

// HTTP is the listener for metrics, probes and the console.
type HTTP struct {
	Listen       string `koanf:"listen" doc:"Where /metrics, /statusz, the probes and the console are served. Empty turns it off."`
	CertFile     string `koanf:"cert_file" doc:"A PEM certificate, with its chain. With it the listener speaks only TLS. A renewed file is read without a restart."`
	KeyFile      string `koanf:"key_file" doc:"That certificate's key."`
	MetricsToken Secret `koanf:"metrics_token" doc:"A token that opens /metrics and /statusz, and nothing else."`
}

func (h *HTTP) validate() error {
	return errors.Join(
		optionalAddress("http.listen", h.Listen),
		require((h.CertFile == "") == (h.KeyFile == ""), "http.cert_file", "must be set together with http.key_file"),
	)
}

// URL is the listener's, without a path.
func (h *HTTP) URL() string {
	if h.CertFile != "" {
		return "https://" + h.Listen
	}
	return "http://" + h.Listen
}

// Certificate reads the listener's certificate and key.
func (h *HTTP) Certificate() (*tls.Certificate, error) {
	cert, err := TLS{CertFile: h.CertFile, KeyFile: h.KeyFile}.keyPair()
	if err != nil {
		return nil, fmt.Errorf("http.cert_file and http.key_file: %w", err)
	}
	return &cert, nil
}

// MonitorToken returns the weakest secret that opens /statusz, if that needs one.
// It goes to whichever program holds the port.
func (c *Config) MonitorToken() string {
	token := cmp.Or(c.HTTP.MetricsToken, c.Console.Password)
	for _, g := range slices.Concat(c.Console.Readers, c.Console.Admins) {
		if len(g.Tokens) > 0 && !c.Access().Open() {
			token = cmp.Or(token, g.Tokens[0])
		}
	}
	return string(token)
}
