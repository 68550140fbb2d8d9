package enrich

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"net/netip"
	"os"

	"github.com/oschwald/maxminddb-golang/v2"

	"github.com/weirflow/weir/enrich/internal/flat"
	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/schemas"
)

const (
	// maxGeoNetworks bounds one database. The largest sold have a tenth as many.
	maxGeoNetworks = 200_000_000
	maxGeoSize     = 3 << 30

	// By the MaxMind DB format, the metadata starts with a marker, and ends the file within this size.
	mmdbMarker       = "\xab\xcd\xefMaxMind.com"
	mmdbMetadataSize = 128 << 10
)

var errNotMMDB = errors.New("not an mmdb file; unpack it first if it is an archive")

// Geo maps addresses to places and AS numbers. It never changes.
type Geo struct {
	placeIndex, asIndex *flat.Index
	places              []schemas.Place // by placeIndex's value, less 1
	asns                []uint32        // by asIndex's value, less 1
	asNames             map[uint32]string
}

// LoadGeo reads MaxMind and IPinfo mmdb files, and keeps none of them open.
// Each value comes from the first file that has it.
func LoadGeo(paths ...string) (*Geo, error) {
	l := &geoLoader{newInterner[schemas.Place](0), newInterner[uint32](0), map[uint32]string{}}
	places, asns := new(flat.Builder).Steps(), new(flat.Builder).Steps()
	for _, path := range paths {
		data, err := readMMDB(path)
		if err != nil {
			return nil, err
		}
		morePlaces, moreASNs, err := l.read(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		places = flat.Combine(places, morePlaces, l.preferPlace)
		asns = flat.Combine(asns, moreASNs, func(a, b uint32) uint32 { return cmp.Or(a, b) })
	}
	return &Geo{flat.NewIndex(places), flat.NewIndex(asns), l.places.values, l.asns.values, l.asNames}, nil
}

// readMMDB first looks for the marker near the file's end, so that another kind of file is not read whole.
func readMMDB(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, _ := f.Seek(0, io.SeekEnd) // a pipe has no size, and so fails the check below
	tail := make([]byte, min(max(size, 0), mmdbMetadataSize))
	if n, _ := f.ReadAt(tail, size-int64(len(tail))); !bytes.Contains(tail[:n], []byte(mmdbMarker)) {
		return nil, fmt.Errorf("%s: %w", path, errNotMMDB)
	}
	return bounded.ReadFile(path, maxGeoSize)
}

// Counts returns how many distinct places and AS numbers the files hold.
func (g *Geo) Counts() (places, asns int) { return len(g.places), len(g.asns) }

// ASNames yields the names that the files give to AS numbers.
func (g *Geo) ASNames() iter.Seq2[uint32, string] { return maps.All(g.asNames) }

type geoLoader struct {
	places  interner[schemas.Place]
	asns    interner[uint32]
	asNames map[uint32]string
}

// preferPlace takes a later file's city only where both files agree on the country.
func (l *geoLoader) preferPlace(first, second uint32) uint32 {
	a, b := l.places.value(first), l.places.value(second)
	if first == 0 || (a.City == "" && a.Country == b.Country) {
		return second
	}
	return first
}

func (l *geoLoader) read(data []byte) (places, asns flat.Steps, err error) {
	db, err := maxminddb.OpenBytes(data)
	if err != nil {
		return places, asns, fmt.Errorf("%w (%w)", errNotMMDB, err)
	}
	type ids struct{ place, asn uint32 }
	var (
		placeSteps, asSteps flat.Builder
		decoded             = map[uintptr]ids{} // networks share records
		useful              bool
		count               int
	)
	for network := range db.Networks() {
		if count++; network.Err() != nil || count > maxGeoNetworks {
			return places, asns, cmp.Or(network.Err(), fmt.Errorf("more than %d networks", maxGeoNetworks))
		}
		found, known := decoded[network.Offset()]
		if !known {
			record, err := decodeGeo(network)
			if err != nil {
				return places, asns, fmt.Errorf("the record of %v: %w", network.Prefix(), err)
			}
			found = ids{l.places.id(record.place), l.asns.id(record.asn)}
			decoded[network.Offset()] = found
			useful = useful || found != ids{}
			if record.asName != "" && record.asn != 0 && l.asNames[record.asn] == "" {
				l.asNames[record.asn] = record.asName
			}
		}
		addGeo(&placeSteps, network.Prefix(), found.place)
		addGeo(&asSteps, network.Prefix(), found.asn)
	}
	if !useful {
		return places, asns, errors.New("it holds no country, city or AS number in MaxMind's or IPinfo's layout")
	}
	return placeSteps.Steps(), asSteps.Steps(), nil
}

func addGeo(b *flat.Builder, prefix netip.Prefix, id uint32) {
	if id != 0 {
		b.Add(prefix, id)
	}
}

type geoRecord struct {
	place  schemas.Place
	asn    uint32
	asName string
}

// decodeGeo reads either vendor's layout. They use the same keys for different
// types, so a record in IPinfo's fails as MaxMind's, or yields nothing.
func decodeGeo(network maxminddb.Result) (geoRecord, error) {
	var maxmind struct {
		Country struct {
			Code string `maxminddb:"iso_code"`
		} `maxminddb:"country"`
		City struct {
			Names struct {
				English string `maxminddb:"en"`
			} `maxminddb:"names"`
		} `maxminddb:"city"`
		ASN    uint32 `maxminddb:"autonomous_system_number"`
		ASName string `maxminddb:"autonomous_system_organization"`
	}
	maxmindErr := network.Decode(&maxmind)
	record := geoRecord{schemas.Place{Country: maxmind.Country.Code, City: maxmind.City.Names.English}, maxmind.ASN, maxmind.ASName}
	if maxmindErr == nil && record != (geoRecord{}) {
		return record, nil
	}
	var ipinfo struct {
		CountryCode string `maxminddb:"country_code"`
		Country     string `maxminddb:"country"` // the code, in files that have no country_code
		City        string `maxminddb:"city"`
		ASN         string `maxminddb:"asn"`
		ASName      string `maxminddb:"as_name"`
		Name        string `maxminddb:"name"`
	}
	if network.Decode(&ipinfo) != nil {
		return geoRecord{}, maxmindErr
	}
	asn, err := textparse.ASN(ipinfo.ASN)
	place := schemas.Place{Country: cmp.Or(ipinfo.CountryCode, ipinfo.Country), City: ipinfo.City}
	return geoRecord{place, asn, cmp.Or(ipinfo.ASName, ipinfo.Name)}, err
}
