package rpki

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/textparse"
)

// MaxFileLen is the size of the largest file, in bytes.
const MaxFileLen = 1 << 30

// File is what a validator wrote.
type File struct {
	Built   time.Time // zero if it does not say
	entries []fileEntry
}

type fileEntry struct {
	VRP
	expires uint32
}

// jsonFile has the keys of rpki-client's JSON, and of Routinator's json and jsonext.
type jsonFile struct {
	Metadata struct {
		BuildTime     string `json:"buildtime"`
		GeneratedTime string `json:"generatedTime"`
		Generated     int64  `json:"generated"`
		UniqueVRPs    int    `json:"uniquevrps"`
	} `json:"metadata"`
	ROAs *[]jsonROA `json:"roas"`
}

type jsonROA struct {
	Prefix    string   `json:"prefix"`
	MaxLength *numeral `json:"maxLength"`
	ASN       *numeral `json:"asn"`
	Expires   int64    `json:"expires"`
}

// numeral is a number, in quotes or not.
type numeral string

func (n *numeral) UnmarshalJSON(b []byte) error {
	*n = numeral(strings.Trim(string(b), `"`))
	return nil
}

// ParseFile reads the JSON of rpki-client or Routinator. One bad entry refuses the
// whole, since a missing VRP can make a good route invalid.
func ParseFile(data []byte) (*File, error) {
	data, err := textparse.Text("the file", data)
	if err != nil {
		return nil, err
	}
	var doc jsonFile
	if err := json.Unmarshal(data, &doc); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok && syntax.Offset >= int64(len(data)) {
			return nil, fmt.Errorf("the file is %w after %d bytes", ErrCutOff, len(data))
		}
		return nil, fmt.Errorf("the file is not the JSON of rpki-client or Routinator: %w", err)
	}
	switch {
	case doc.ROAs == nil:
		return nil, errors.New(`the file has no list "roas", so it is not the JSON of rpki-client or Routinator`)
	case len(*doc.ROAs) == 0:
		return nil, ErrEmpty
	case len(*doc.ROAs) > MaxVRPs:
		return nil, ErrTooLarge
	case len(*doc.ROAs) < doc.Metadata.UniqueVRPs:
		return nil, fmt.Errorf("the file is %w: it has %d VRPs, and its uniquevrps says %d", ErrCutOff, len(*doc.ROAs), doc.Metadata.UniqueVRPs)
	}
	f := &File{entries: make([]fileEntry, len(*doc.ROAs))}
	if doc.Metadata.Generated > 0 {
		f.Built = time.Unix(doc.Metadata.Generated, 0)
	} else if text := cmp.Or(doc.Metadata.BuildTime, doc.Metadata.GeneratedTime); text != "" {
		if f.Built, err = time.Parse(time.RFC3339, text); err != nil {
			return nil, fmt.Errorf("the file's build time, %.40q, is not like 2026-12-24T03:12:00Z", text)
		}
	}
	for i, roa := range *doc.ROAs {
		if f.entries[i], err = roa.entry(); err != nil {
			return nil, fmt.Errorf("entry %d of roas: %w", i+1, err)
		}
	}
	slices.SortFunc(f.entries, func(a, b fileEntry) int { return compare(a.VRP, b.VRP) })
	return f, nil
}

func (r *jsonROA) entry() (e fileEntry, err error) {
	prefix, err := netip.ParsePrefix(strings.TrimSpace(r.Prefix))
	if err != nil {
		return e, fmt.Errorf("%.60q is not a prefix", r.Prefix)
	}
	if r.ASN == nil || *r.ASN == "" {
		return e, fmt.Errorf("%v has no asn", prefix)
	}
	as, err := textparse.ASN(string(*r.ASN))
	if err != nil {
		return e, err
	}
	maxLength := prefix.Bits()
	if r.MaxLength != nil {
		if maxLength, err = strconv.Atoi(string(*r.MaxLength)); err != nil {
			return e, fmt.Errorf("%.20q is not a maximum length", *r.MaxLength)
		}
	}
	if e.expires = forever; r.Expires > 0 {
		e.expires = second(time.Unix(r.Expires, 0))
	}
	e.VRP, err = NewVRP(prefix, maxLength, as)
	return e, err
}

// At returns the VRPs that have not expired by a time, and when the first and the last of them do.
func (f *File) At(now time.Time) (set Set, first, last time.Time) {
	set = make(Set, 0, len(f.entries))
	earliest, latest, at := uint32(forever), uint32(0), second(now)
	for _, e := range f.entries {
		if e.expires > at {
			set, earliest, latest = append(set, e.VRP), min(earliest, e.expires), max(latest, e.expires)
		}
	}
	return slices.Compact(set), time.Unix(int64(earliest), 0), time.Unix(int64(latest), 0)
}
