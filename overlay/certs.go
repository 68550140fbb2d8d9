package overlay

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/overlay/internal/codec"
)

// A certificate names each of its sites in a URI, as weir:site:NAME.
const siteScheme, sitePrefix = "weir", "site:"

// sitesOf returns a certificate's sites. If it names none, its common name is its site.
func sitesOf(certificate *x509.Certificate) (sites []string) {
	for _, uri := range certificate.URIs {
		if site, found := strings.CutPrefix(uri.Opaque, sitePrefix); found && uri.Scheme == siteScheme && codec.ValidID(site) {
			sites = append(sites, site)
		}
	}
	if sites == nil {
		return []string{certificate.Subject.CommonName}
	}
	return sites
}

// KeyPair is a certificate and its private key, as PEM.
type KeyPair struct{ Certificate, Key []byte }

// NewAuthority makes the certificate authority of a mesh.
func NewAuthority(validity time.Duration) (KeyPair, error) {
	return issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Weir overlay authority"},
		IsCA:    true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}, validity, nil)
}

// Issue makes a node's certificate, signed by an authority. The node's site has the same name.
func Issue(authority KeyPair, id string, validity time.Duration) (KeyPair, error) {
	return IssueForSites(authority, id, nil, validity)
}

// IssueForSites is like Issue, for a node of the first site that may also act for the other sites.
func IssueForSites(authority KeyPair, id string, sites []string, validity time.Duration) (KeyPair, error) {
	var uris []*url.URL
	for _, site := range sites {
		if !codec.ValidID(site) {
			return KeyPair{}, fmt.Errorf("overlay: %q is not the name of a site", site)
		}
		uris = append(uris, &url.URL{Scheme: siteScheme, Opaque: sitePrefix + site})
	}
	if !codec.ValidID(id) {
		return KeyPair{}, fmt.Errorf("overlay: %q is not a node id", id)
	}
	signer, err := tls.X509KeyPair(authority.Certificate, authority.Key)
	if err != nil {
		return KeyPair{}, fmt.Errorf("overlay: reading the authority: %w", err)
	}
	return issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: id}, URIs: uris,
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

// Revoke returns the authority's file with some PEM certificates added to its revocation list.
func Revoke(authority KeyPair, certificates ...[]byte) ([]byte, error) {
	signer, err := tls.X509KeyPair(authority.Certificate, authority.Key)
	if err != nil {
		return nil, fmt.Errorf("overlay: reading the authority: %w", err)
	}
	lists, file, err := splitLists(authority.Certificate)
	if err != nil {
		return nil, err
	}
	now := time.Now()
	next := &x509.RevocationList{Number: big.NewInt(now.UnixNano()), ThisUpdate: now, NextUpdate: signer.Leaf.NotAfter}
	for _, list := range lists {
		if bytes.Equal(list.RawIssuer, signer.Leaf.RawSubject) {
			next.RevokedCertificateEntries = append(next.RevokedCertificateEntries, list.RevokedCertificateEntries...)
		} else {
			file = append(file, pem.EncodeToMemory(&pem.Block{Type: listType, Bytes: list.Raw})...)
		}
	}
	for _, text := range certificates {
		certificate, err := parseCertificate(text)
		if err != nil {
			return nil, err
		}
		if certificate.IsCA || certificate.CheckSignatureFrom(signer.Leaf) != nil {
			return nil, fmt.Errorf("overlay: the certificate of %q is not a node's certificate from this authority", certificate.Subject.CommonName)
		}
		if !slices.ContainsFunc(next.RevokedCertificateEntries, func(e x509.RevocationListEntry) bool { return e.SerialNumber.Cmp(certificate.SerialNumber) == 0 }) {
			next.RevokedCertificateEntries = append(next.RevokedCertificateEntries, x509.RevocationListEntry{SerialNumber: certificate.SerialNumber, RevocationTime: now})
		}
	}
	// Authorities made by the first release lack this key usage. Nodes do not check it: they trust
	// a list because it is in the authority's file.
	signer.Leaf.KeyUsage |= x509.KeyUsageCRLSign
	list, err := x509.CreateRevocationList(rand.Reader, next, signer.Leaf, signer.PrivateKey.(crypto.Signer))
	if err != nil {
		return nil, fmt.Errorf("overlay: %w", err)
	}
	return append(file, pem.EncodeToMemory(&pem.Block{Type: listType, Bytes: list})...), nil
}

// SitesOf returns the sites of a PEM certificate, its own first.
func SitesOf(certificate []byte) ([]string, error) {
	parsed, err := parseCertificate(certificate)
	if err != nil {
		return nil, err
	}
	return sitesOf(parsed), nil
}

func parseCertificate(text []byte) (*x509.Certificate, error) {
	block, _ := pem.Decode(text)
	if block == nil {
		return nil, errors.New("overlay: the file holds no PEM certificate")
	}
	return x509.ParseCertificate(block.Bytes)
}
