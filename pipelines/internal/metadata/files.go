package metadata

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/filewatch"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
	"github.com/weirflow/weir/schemas"
)

// files is what was read from the files that the config names.
type files struct {
	networks map[string]*watched[[]enrich.NetworkEntry] // by path
	geo      watched[*enrich.Geo]
	asNames  watched[map[uint32]string]
}

// watched is the last good result of reading some files.
type watched[T any] struct {
	paths []string
	watch *filewatch.Watch
	value T
	err   error // of the last reading
}

// refresh reads the files if they, or their list, have changed. It reports whether it has a new value.
func (w *watched[T]) refresh(read func(paths ...string) (T, error), paths ...string) bool {
	if w.watch == nil || !slices.Equal(paths, w.paths) {
		w.paths, w.watch = paths, filewatch.New(paths...)
	} else if !w.watch.Changed() {
		return false
	}
	value, err := read(paths...)
	if w.err = err; err == nil {
		w.value = value
	}
	return err == nil
}

// refresh reads what has changed, and says which results are new.
func (f *files) refresh(c *config.Enrich) (networks, geo, asNames bool) {
	kept := map[string]*watched[[]enrich.NetworkEntry]{}
	for _, path := range c.Networks.Files {
		if kept[path] = f.networks[path]; kept[path] == nil {
			kept[path] = &watched[[]enrich.NetworkEntry]{}
		}
		networks = kept[path].refresh(readNetworks, path) || networks
	}
	f.networks = kept
	return networks, f.geo.refresh(readGeo, c.GeoIP.Files...), f.asNames.refresh(readASNames, c.ASNamesFile)
}

// errs lists the files that failed when they were last read.
func (f *files) errs(c *config.Enrich) []error {
	errs := []error{f.geo.err, f.asNames.err}
	for _, path := range c.Networks.Files {
		errs = append(errs, f.networks[path].err)
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

func readNetworks(paths ...string) ([]enrich.NetworkEntry, error) {
	data, err := bounded.ReadFile(paths[0], netlist.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("enrich.networks.files: %w", err)
	}
	entries, next, err := netlist.Networks(paths[0], data)
	if next != "" {
		return nil, fmt.Errorf("%s: it is one page of a longer list; export the whole, or use enrich.networks.sources", paths[0])
	}
	return entries, err
}

func readGeo(paths ...string) (*enrich.Geo, error) {
	if len(paths) == 0 {
		return nil, nil
	}
	geo, err := enrich.LoadGeo(paths...)
	if err != nil {
		return nil, fmt.Errorf("enrich.geoip.files: %w", err)
	}
	return geo, nil
}

func readASNames(paths ...string) (map[uint32]string, error) {
	if paths[0] == "" {
		return nil, nil
	}
	data, err := bounded.ReadFile(paths[0], netlist.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("enrich.as_names_file: %w", err)
	}
	return netlist.ASNames(paths[0], data)
}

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
	c.Enrich.GeoIP.Files = added(next.GeoIP.Files, current.GeoIP.Files...)
	if next.ASNamesFile != current.ASNamesFile {
		c.Enrich.ASNamesFile = next.ASNamesFile
	}
	_, err := Check(&c)
	return err
}
