package metadata

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// Check reads the files that the settings name, and says what each holds.
func Check(settings *config.Config) (found []string, err error) {
	c := &settings.Enrich
	var f files
	f.refresh(c)
	if err := errors.Join(f.errs(c)...); err != nil {
		return nil, err
	}
	for _, path := range c.Networks.Files {
		found = append(found, path+": "+describeList(f.networks[path].value))
	}
	for _, path := range c.Inventory.Files {
		found = append(found, fmt.Sprint(path, ": ", f.inventories[path].value))
	}
	for i, table := range f.lookups {
		found = append(found, fmt.Sprintf("%s: %d rows to look up", c.Lookups[i].File, table.value.rows))
	}
	if f.geo.value != nil {
		places, asns := f.geo.value.Counts()
		found = append(found, fmt.Sprintf("GeoIP: %d places and %d AS numbers", places, asns))
	}
	if c.ASNamesFile != "" {
		found = append(found, fmt.Sprintf("%s: %d AS names", c.ASNamesFile, len(f.asNames.value)))
	}
	return found, nil
}

// describeList counts each column, so that one with a misspelt header shows.
func describeList(entries []enrich.NetworkEntry) string {
	var name, role, site, tenant, asn, vrf int
	count := func(n *int, set bool) {
		if set {
			*n++
		}
	}
	for _, e := range entries {
		count(&name, e.Name != "")
		count(&role, e.Role != "")
		count(&site, e.Site != "")
		count(&tenant, e.Tenant != "")
		count(&asn, e.ASN != 0)
		count(&vrf, e.RD != 0 || !schemas.IsGlobalVRF(e.VRF))
	}
	return fmt.Sprintf("%d networks (%d with name, %d with role, %d with site, %d with tenant, %d with asn, %d with vrf)",
		len(entries), name, role, site, tenant, asn, vrf)
}

// checkNewFiles reads the files that only the next settings name.
func checkNewFiles(current, next *config.Enrich) error {
	added := func(next []string, current ...string) []string {
		return slices.DeleteFunc(slices.Clone(next), func(path string) bool { return slices.Contains(current, path) })
	}
	var c config.Config
	c.Enrich.Networks.Files = added(next.Networks.Files, current.Networks.Files...)
	c.Enrich.Inventory.Files = added(next.Inventory.Files, current.Inventory.Files...)
	c.Enrich.GeoIP.Files = added(next.GeoIP.Files, current.GeoIP.Files...)
	if next.ASNamesFile != current.ASNamesFile {
		c.Enrich.ASNamesFile = next.ASNamesFile
	}
	_, err := Check(&c)
	return err
}
