package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/weirflow/weir/internal/bounded"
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
		pem, err := bounded.ReadFile(t.CAFile, bounded.Credential)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		conf.RootCAs = x509.NewCertPool()
		if !conf.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", t.CAFile)
		}
	}
	if t.CertFile != "" {
		cert, err := t.keyPair()
		if err != nil {
			return nil, fmt.Errorf("cert_file and key_file: %w", err)
		}
		conf.Certificates = []tls.Certificate{cert}
	}
	return conf, nil
}

func (t TLS) keyPair() (tls.Certificate, error) {
	certificate, errCert := bounded.ReadFile(t.CertFile, bounded.Credential)
	key, errKey := bounded.ReadFile(t.KeyFile, bounded.Credential)
	if err := cmp.Or(errCert, errKey); err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}

func (t TLS) validate(key string) error {
	return require((t.CertFile == "") == (t.KeyFile == ""), key, "set both cert_file and key_file, or neither")
}

// CheckCertificates reads every certificate and key that c names.
func (c *Config) CheckCertificates() error {
	var errs []error
	if c.HTTP.CertFile != "" {
		if _, err := c.HTTP.Certificate(); err != nil {
			return err
		}
	}
	seen := map[TLS]bool{} // many targets may share the same files
	walk("", reflect.ValueOf(c).Elem(), func(key string, value reflect.Value) bool {
		switch v := value.Interface().(type) {
		case TLS:
			if v.ServerName = ""; !seen[v] {
				seen[v] = true
				if _, err := v.Client(); err != nil {
					errs = append(errs, fmt.Errorf("%s.%w", key, err))
				}
			}
			return false
		case string:
			if name := lastName(key); v != "" && (strings.HasSuffix(name, "ca_file") || name == "cert_file" || name == "key_file") {
				_, err := bounded.ReadFile(v, bounded.Credential)
				errs = append(errs, require(err == nil, key, "%v", err))
			}
		}
		return true
	})
	return errors.Join(errs...)
}
