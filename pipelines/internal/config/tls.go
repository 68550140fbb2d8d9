package config

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// TLS secures a connection to a server.
type TLS struct {
	Enabled    bool   `koanf:"enabled" doc:"Connect with TLS. Naming any of the files below does the same."`
	CAFile     string `koanf:"ca_file" doc:"PEM certificates to trust in place of the system's."`
	CertFile   string `koanf:"cert_file" doc:"A PEM certificate to present."`
	KeyFile    string `koanf:"key_file" doc:"That certificate's key."`
	ServerName string `koanf:"server_name" doc:"The name to expect in the server's certificate, if not the host dialled."`
}

// Client loads the files. It returns nil if TLS is off.
func (t TLS) Client() (*tls.Config, error) {
	if !t.Enabled && t.CAFile == "" && t.CertFile == "" {
		return nil, nil
	}
	conf := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName}
	if t.CAFile != "" {
		pem, err := os.ReadFile(t.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		conf.RootCAs = x509.NewCertPool()
		if !conf.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile != "" {
		cert, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		conf.Certificates = []tls.Certificate{cert}
	}
	return conf, nil
}

func (t TLS) validate(key string) error {
	return require((t.CertFile == "") == (t.KeyFile == ""), key, "cert_file and key_file go together")
}
