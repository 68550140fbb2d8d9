package overlay

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ErrRevoked marks a certificate that a revocation list names.
var ErrRevoked = errors.New("it is revoked")

// Credentials are a node's certificate, the authorities that it trusts, and the
// certificates that those have revoked.
type Credentials struct {
	roots   *x509.CertPool
	revoked map[serial]bool
	own     tls.Certificate
}

// serial names one certificate.
type serial struct{ issuer, number string }

// NewCredentials reads PEM data. Authorities holds one or more certificates, and
// any revocation lists, which count whatever their dates.
//
// The certificate's common name is the node's id. It also permits that id
// followed by a tilde and anything, for short-lived nodes that act for the same
// party. Host names play no part.
func NewCredentials(authorities, certificate, key []byte) (c *Credentials, err error) {
	c = &Credentials{roots: x509.NewCertPool(), revoked: map[serial]bool{}}
	if !c.roots.AppendCertsFromPEM(authorities) {
		return nil, errors.New("overlay: the authority's file holds no PEM certificate")
	}
	lists, _, err := splitLists(authorities)
	if err != nil {
		return nil, err
	}
	for _, list := range lists {
		for _, entry := range list.RevokedCertificateEntries {
			c.revoked[serial{string(list.RawIssuer), entry.SerialNumber.String()}] = true
		}
	}
	if c.own, err = tls.X509KeyPair(certificate, key); err != nil {
		return nil, fmt.Errorf("overlay: %w", err)
	}
	return c, nil
}

const listType = "X509 CRL"

// splitLists separates the revocation lists in an authority's file from its other blocks.
func splitLists(authorities []byte) (lists []*x509.RevocationList, others []byte, err error) {
	blocks := 0
	for block, rest := pem.Decode(authorities); block != nil; block, rest = pem.Decode(rest) {
		if blocks++; block.Type != listType {
			others = append(others, pem.EncodeToMemory(block)...)
			continue
		}
		list, err := x509.ParseRevocationList(block.Bytes)
		if err != nil {
			return nil, nil, fmt.Errorf("overlay: a revocation list in the authority's file: %w", err)
		}
		lists = append(lists, list)
	}
	// pem.Decode skips a damaged block, which would silently undo its revocations.
	if blocks != bytes.Count(authorities, []byte("-----BEGIN")) {
		return nil, nil, errors.New("overlay: the authority's file is cut off or damaged; copy it again")
	}
	return lists, others, nil
}

// Name returns the id that the certificate was issued for.
func (c *Credentials) Name() string { return c.own.Leaf.Subject.CommonName }

// Sites returns the node's site, and then any others that it may speak for.
func (c *Credentials) Sites() []string { return sitesOf(c.own.Leaf) }

// Expires returns when the certificate expires, or when its authority does if that is sooner.
func (c *Credentials) Expires() time.Time {
	if holder, err := c.verify(c.own.Certificate, time.Now()); err == nil {
		return holder.expires
	}
	return c.own.Leaf.NotAfter
}

// Check says why a node with the same authorities would refuse the certificate.
func (c *Credentials) Check(now time.Time) error {
	_, err := c.verify(c.own.Certificate, now)
	return err
}

func permits(name, id string) bool { return id == name || strings.HasPrefix(id, name+"~") }

// holder is the owner of a certificate that has been verified.
type holder struct {
	chain   [][]byte
	leaf    *x509.Certificate
	expires time.Time
}

// verify checks a chain of DER certificates, of which the node's is the first.
func (c *Credentials) verify(chain [][]byte, now time.Time) (holder, error) {
	certificates, err := x509.ParseCertificates(slices.Concat(chain...))
	if err != nil || len(certificates) == 0 {
		return holder{}, errors.New("untrusted certificate: there is none, or it is unreadable")
	}
	h := holder{chain: chain, leaf: certificates[0]}
	options := x509.VerifyOptions{Roots: c.roots, Intermediates: x509.NewCertPool(), CurrentTime: now}
	for _, intermediate := range certificates[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	paths, err := h.leaf.Verify(options)
	for _, path := range paths {
		if slices.ContainsFunc(path, func(x *x509.Certificate) bool { return c.revoked[serial{string(x.RawIssuer), x.SerialNumber.String()}] }) {
			err = ErrRevoked
		}
		if end := slices.MinFunc(path, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter; end.After(h.expires) {
			h.expires = end
		}
	}
	if err != nil {
		return holder{}, fmt.Errorf("untrusted certificate of %q: %w", h.leaf.Subject.CommonName, err)
	}
	return h, nil
}

func (h holder) permits(id string) error {
	if name := h.leaf.Subject.CommonName; !permits(name, id) {
		return fmt.Errorf("a certificate for %q does not permit the id %s", name, id)
	}
	return nil
}

// The purposes of a signature. The purpose is signed too, so that a signature cannot be reused
// for another.
const (
	forAdvert  = "weir overlay advert\x00"
	forRenewal = "weir overlay renewal\x00"
)

func (c *Credentials) sign(purpose string, message []byte) ([]byte, error) {
	var options crypto.SignerOpts = crypto.SHA256
	if c.own.Leaf.PublicKeyAlgorithm == x509.Ed25519 {
		options = crypto.Hash(0)
	}
	return crypto.SignMessage(c.own.PrivateKey.(crypto.Signer), rand.Reader, append([]byte(purpose), message...), options)
}

// verifySigned checks that the node with an id has signed a message.
func (c *Credentials) verifySigned(id string, chain [][]byte, purpose string, message, signature []byte) (holder, error) {
	h, err := c.verify(chain, time.Now())
	if err != nil {
		return h, err
	}
	var algorithm x509.SignatureAlgorithm
	switch h.leaf.PublicKey.(type) {
	case *ecdsa.PublicKey:
		algorithm = x509.ECDSAWithSHA256
	case *rsa.PublicKey:
		algorithm = x509.SHA256WithRSA
	case ed25519.PublicKey:
		algorithm = x509.PureEd25519
	}
	if err := h.leaf.CheckSignature(algorithm, append([]byte(purpose), message...), signature); err != nil {
		return h, fmt.Errorf("wrong signature: %w", err)
	}
	return h, h.permits(id)
}

// tlsConfig returns a config that calls trusted once the other end's certificate has been verified.
func (c *Credentials) tlsConfig(trusted func(holder)) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		Certificates:           []tls.Certificate{c.own},
		ClientAuth:             tls.RequireAnyClientCert,
		SessionTicketsDisabled: true,
		// The usual check wants a host name. Both ends run verify in its place.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			h, err := c.verify(convert(state.PeerCertificates, func(x *x509.Certificate) []byte { return x.Raw }), time.Now())
			if err == nil {
				trusted(h)
			}
			return err
		},
	}
}
