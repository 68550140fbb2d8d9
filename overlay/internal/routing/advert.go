package routing

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/weirflow/weir/overlay/internal/codec"
)

// Limits on what a table holds.
const (
	MaxNodes = 4096 // in a mesh
	MaxNames = 4096 // in each list of a node's Interests
	MaxHops  = 64   // in a path

	maxChain       = 5
	maxCertificate = 16 << 10
	maxSignature   = 2 << 10
)

// Version orders a node's adverts, across restarts too.
type Version struct {
	Incarnation uint64 // greater after each restart
	Clock       uint64 // rises with each advert
}

// Compare returns -1, 0 or 1 as v is older than, equal to or newer than w.
func (v Version) Compare(w Version) int {
	return cmp.Or(cmp.Compare(v.Incarnation, w.Incarnation), cmp.Compare(v.Clock, w.Clock))
}

// Kind says which part of a node's state an advert replaces. The parts have
// separate versions, so a flapping link does not flood the filter again.
type Kind uint8

// The kinds of advert.
const (
	KindLinks Kind = iota
	KindInterests
	kinds
)

// Interests is what a node wants to receive and has to give.
type Interests struct {
	Filter   Filter   // topics that it subscribes to
	Consumes []string // prefixes of the channels that it joins
	Offers   []string // channels that it produces
}

func (i Interests) equal(j Interests) bool {
	return slices.Equal(i.Filter, j.Filter) && slices.Equal(i.Consumes, j.Consumes) && slices.Equal(i.Offers, j.Offers)
}

// Advert is a node's statement about itself. It never changes once made. One
// that leaves out a neighbour revokes every path over that link.
type Advert struct {
	Origin  string
	Version Version
	Kind    Kind

	Forwards bool     // with KindLinks
	Links    []string // with KindLinks: the neighbours, sorted

	Interests // with KindInterests

	Site string // as the origin claims it; with TLS, the certificate decides

	// With TLS.
	Key       [32]byte // to seal messages for the origin's process
	Chain     [][]byte // its certificate and any intermediates, as DER
	Signature []byte   // of all the rest
}

// Append encodes the advert.
func (a *Advert) Append(b []byte) []byte { return codec.AppendText(a.AppendSigned(b), a.Signature) }

// AppendSigned encodes all but the signature.
func (a *Advert) AppendSigned(b []byte) []byte {
	b = codec.AppendText(b, a.Origin)
	b = codec.AppendUint(b, a.Version.Incarnation)
	b = codec.AppendUint(b, a.Version.Clock)
	b = codec.AppendUint(b, a.Kind)
	if a.Kind == KindLinks {
		b = codec.AppendList(codec.AppendBool(b, a.Forwards), a.Links)
	} else {
		b = codec.AppendList(codec.AppendList(codec.AppendList(b, a.Filter), a.Consumes), a.Offers)
	}
	return AppendChain(codec.AppendText(codec.AppendText(b, a.Site), a.Key[:]), a.Chain)
}

// AppendChain encodes a list of certificates.
func AppendChain(b []byte, chain [][]byte) []byte {
	b = codec.AppendUint(b, len(chain))
	for _, certificate := range chain {
		b = codec.AppendText(b, certificate)
	}
	return b
}

// ReadChain decodes a copy of what AppendChain wrote.
func ReadChain(r *codec.Reader) (chain [][]byte) {
	for range r.Count("certificate count", maxChain) {
		chain = append(chain, bytes.Clone(r.Bytes("certificate", maxCertificate)))
	}
	return chain
}

// ParseAdverts decodes adverts that follow one another.
func ParseAdverts(b []byte) ([]*Advert, error) {
	var adverts []*Advert
	r := codec.NewReader(b)
	for r.Len() > 0 {
		a := &Advert{Origin: r.ID("origin")}
		a.Version = Version{r.Uint("incarnation"), r.Uint("clock")}
		if a.Kind = Kind(r.UpTo("advert kind", int(kinds-1))); a.Kind == KindLinks {
			a.Forwards = r.Bool("forwarding flag")
			for range r.Count("link count", MaxNodes) {
				a.Links = append(a.Links, r.ID("neighbour"))
			}
			slices.Sort(a.Links)
		} else {
			a.Filter = NewFilter(r.List("filter", MaxNames, codec.MaxTopic)...)
			a.Consumes = r.List("channel prefixes", MaxNames, codec.MaxTopic)
			a.Offers = r.List("channels", MaxNames, codec.MaxTopic)
		}
		if a.Site = r.Text("site", codec.MaxID); a.Site != "" && !codec.ValidID(a.Site) {
			r.Fail("%q is not the name of a site", a.Site)
		}
		copy(a.Key[:], r.Bytes("key", len(a.Key)))
		a.Chain = ReadChain(&r)
		a.Signature = append(a.Signature, r.Bytes("signature", maxSignature)...)
		adverts = append(adverts, a)
	}
	if err := r.Close(); err != nil {
		return nil, err
	}
	return adverts, nil
}
