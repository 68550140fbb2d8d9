package overlay

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weirflow/weir/overlay/internal/codec"
)

// Credentials are a node's certificate and the authorities that it trusts.
type Credentials struct {
	roots *x509.CertPool
	own   tls.Certificate
}

// NewCredentials reads PEM data. The certificate's common name is the node's
// id. It also permits that id followed by a tilde and anything, for short-lived
// nodes that act for the same party. Host names play no part.
func NewCredentials(authorities, certificate, key []byte) (c *Credentials, err error) {
	c = &Credentials{roots: x509.NewCertPool()}
	if !c.roots.AppendCertsFromPEM(authorities) {
		return nil, errors.New("overlay: the authority's file holds no PEM certificate")
	}
	if c.own, err = tls.X509KeyPair(certificate, key); err != nil {
		return nil, fmt.Errorf("overlay: %w", err)
	}
	return c, nil
}

// Name returns the id that the certificate was issued for.
func (c *Credentials) Name() string { return c.own.Leaf.Subject.CommonName }

func permits(name, id string) bool { return id == name || strings.HasPrefix(id, name+"~") }

func (c *Credentials) tlsConfig() *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{c.own},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		// The usual check wants a host name. Both ends run verify in its place.
		InsecureSkipVerify: true,
		VerifyConnection:   c.verify,
	}
}

func (c *Credentials) verify(state tls.ConnectionState) error {
	options := x509.VerifyOptions{Roots: c.roots, Intermediates: x509.NewCertPool()}
	for _, intermediate := range state.PeerCertificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := state.PeerCertificates[0].Verify(options); err != nil {
		return fmt.Errorf("untrusted certificate: %w", err)
	}
	return nil
}

// KeyPair is a certificate and its private key, as PEM.
type KeyPair struct{ Certificate, Key []byte }

// NewAuthority makes the certificate authority of a mesh.
func NewAuthority(validity time.Duration) (KeyPair, error) {
	return issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Weir overlay authority"},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
	}, validity, nil)
}

// Issue makes a node's certificate, signed by an authority.
func Issue(authority KeyPair, id string, validity time.Duration) (KeyPair, error) {
	if !codec.ValidID(id) {
		return KeyPair{}, fmt.Errorf("overlay: %q is not a node id", id)
	}
	signer, err := tls.X509KeyPair(authority.Certificate, authority.Key)
	if err != nil {
		return KeyPair{}, fmt.Errorf("overlay: reading the authority: %w", err)
	}
	return issue(&x509.Certificate{
		Subject:  pkix.Name{CommonName: id},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, validity, &signer)
}

func issue(template *x509.Certificate, validity time.Duration, signer *tls.Certificate) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	// An hour's grace lets a site with a slow clock join at once.
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(validity)
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return KeyPair{}, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return KeyPair{
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
	}, err
}
