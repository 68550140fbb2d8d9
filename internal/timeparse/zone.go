package timeparse

import (
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // containers have no zones of their own
)

// zones caches each zone by its name, because thousands of accounts share a few.
var zones sync.Map

// Zone finds an IANA time zone. An empty name is UTC.
func Zone(name string) (*time.Location, error) {
	if name = strings.TrimSpace(name); name == "" || strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	}
	if known, ok := zones.Load(name); ok {
		return known.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	// The local zone would give each host its own answer. Other spellings of a
	// zone's path are refused so that the cache stays bounded.
	if err != nil || strings.HasPrefix(strings.ToLower(name), "local") || strings.Contains(name, ".") || strings.Contains(name, "//") {
		return nil, fmt.Errorf("%.60q is not a known time zone; give an IANA name with its capitals, such as Europe/Berlin or America/New_York", name)
	}
	zones.Store(name, zone)
	return zone, nil
}
