package metadata

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
	"github.com/weirflow/weir/schemas"
)

const networkVersion = 1

// NetworkRecord returns the version, and then an entry's value as CheckStoredNetwork takes it.
func NetworkRecord(value string) []byte { return append([]byte{networkVersion}, value...) }

// NetworkText undoes NetworkRecord.
func NetworkText(record string) (string, error) {
	if record == "" {
		return "", errors.New("its record is empty")
	}
	if record[0] != networkVersion {
		return "", fmt.Errorf("it has format version %d, and this release reads %d", record[0], networkVersion)
	}
	return record[1:], nil
}

func parseNetworkRecord(key, record string) (enrich.NetworkEntry, error) {
	text, err := NetworkText(record)
	if err != nil {
		return enrich.NetworkEntry{}, err
	}
	return parseStored(key, text)
}

// storeKey is the overlay's networks store among the fetched lists.
const storeKey = "store"

func (m *Service) newStoreReader() *statelog.Reader {
	values := statelog.Values{}
	return &statelog.Reader{
		Topic:    m.topic(schemas.TopicNetworks),
		Take:     values.Take,
		Restart:  func() { clear(values) },
		CaughtUp: func() { m.takeStore(values) },
	}
}

// takeStore replaces the networks from the store. A bad entry is left out, and reported.
func (m *Service) takeStore(values statelog.Values) {
	var entries []enrich.NetworkEntry
	var bad []status.Problem
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if len(values[key]) == 0 {
			continue
		}
		entry, err := parseNetworkRecord(key, string(values[key]))
		if err == nil {
			entries = append(entries, entry)
		} else if len(bad) < 10 {
			bad = append(bad, status.Problem{
				Subject: "store networks",
				What:    fmt.Sprintf("The entry %q is left out: %v", key, err),
				Advice:  "Correct it with `weir store put`, or erase it.",
			})
		}
	}
	if !slices.Equal(entries, m.fetched.list(storeKey)) {
		m.fetched.setList(storeKey, entries)
	}
	m.setProblems(storeKey, bad...)
}

// CheckStoredNetwork checks an entry of the overlay's networks store. The key
// is a prefix, or PREFIX@VRF, so that two VRFs can have the same one. The
// value is a JSON object, pairs such as name=a,role=b, or a name.
func CheckStoredNetwork(key, value string) error {
	_, err := parseStored(key, value)
	return err
}

func parseStored(key, value string) (enrich.NetworkEntry, error) {
	var row listRow
	key, vrf, _ := strings.Cut(key, "@")
	fields, err := storedFields(strings.TrimSpace(value))
	if err == nil {
		row.Prefix, err = textparse.Prefix(key)
	}
	var asn string
	targets := map[string]*string{"name": &row.Name, "role": &row.Role, "site": &row.Site, "tenant": &row.Tenant, "asn": &asn, "vrf": &vrf}
	for name, field := range fields {
		target := targets[strings.ToLower(strings.TrimSpace(name))]
		if target == nil {
			return enrich.NetworkEntry{}, fmt.Errorf("%q is not name, role, site, tenant, asn or vrf", name)
		}
		if field != nil {
			*target = strings.TrimSpace(fmt.Sprint(field))
		}
	}
	if err == nil {
		row.ASN, err = textparse.ASN(asn)
	}
	entry := row.entry()
	entry.VRF, entry.RD = netlist.VRF(vrf)
	return entry, err
}

func storedFields(value string) (map[string]any, error) {
	fields := map[string]any{}
	switch {
	case strings.HasPrefix(value, "{"):
		decoder := json.NewDecoder(strings.NewReader(value))
		decoder.UseNumber()
		if err := decoder.Decode(&fields); err != nil {
			return nil, fmt.Errorf("the value is not valid JSON: %w", err)
		}
	case strings.Contains(value, "="):
		for pair := range strings.SplitSeq(value, ",") {
			name, field, ok := strings.Cut(pair, "=")
			if !ok {
				return nil, errors.New("write the value as name=a,role=b, or as JSON if a name has a comma")
			}
			fields[name] = field
		}
	default:
		fields["name"] = value
	}
	return fields, nil
}
