package metadata

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/filewatch"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
)

// files is what was read from the files that the config names.
type files struct {
	networks    map[string]*watched[[]enrich.NetworkEntry] // by path
	inventories map[string]*watched[*inventory]            // likewise
	lookups     []watched[lookupTable]                     // as in the config
	geo         watched[*enrich.Geo]
	asNames     watched[map[uint32]string]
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

// refreshEach watches each of some files by itself, and forgets the others.
func refreshEach[T any](files *map[string]*watched[T], read func(...string) (T, error), paths []string) (changed bool) {
	kept := map[string]*watched[T]{}
	for _, path := range paths {
		kept[path] = cmp.Or((*files)[path], &watched[T]{})
		changed = kept[path].refresh(read, path) || changed
	}
	*files = kept
	return changed
}

// changes says which results are new.
type changes struct{ networks, lookups, geo, asNames bool }

// refresh reads what has changed.
func (f *files) refresh(c *config.Enrich) (changed changes) {
	if f.lookups == nil { // their settings take a restart
		f.lookups = make([]watched[lookupTable], len(c.Lookups))
	}
	for i := range f.lookups {
		read := func(...string) (lookupTable, error) { return readLookup(c, i) }
		changed.lookups = f.lookups[i].refresh(read, c.Lookups[i].File) || changed.lookups
	}
	refreshEach(&f.inventories, readInventory, c.Inventory.Files)
	changed.networks = refreshEach(&f.networks, readNetworks, c.Networks.Files)
	changed.geo, changed.asNames = f.geo.refresh(readGeo, c.GeoIP.Files...), f.asNames.refresh(readASNames, c.ASNamesFile)
	return changed
}

// errs lists the files that failed when they were last read.
func (f *files) errs(c *config.Enrich) []error {
	errs := []error{f.geo.err, f.asNames.err}
	for _, path := range c.Networks.Files {
		errs = append(errs, f.networks[path].err)
	}
	for _, path := range c.Inventory.Files {
		errs = append(errs, f.inventories[path].err)
	}
	for _, table := range f.lookups {
		errs = append(errs, table.err)
	}
	return slices.DeleteFunc(errs, func(err error) bool { return err == nil })
}

func readNetworks(paths ...string) ([]enrich.NetworkEntry, error) {
	return readList("enrich.networks", paths[0], netlist.Networks)
}

func readList[T any](section, path string, parse netlist.Parser[T]) ([]T, error) {
	data, err := bounded.ReadFile(path, netlist.MaxSize)
	if err != nil {
		return nil, fmt.Errorf("%s.files: %w", section, err)
	}
	rows, next, err := parse(path, data)
	if next != "" {
		return nil, fmt.Errorf("%s: it is one page of a longer list; export the whole, or use %s.sources", path, section)
	}
	return rows, err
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

// lookupTable is one of enrich.lookups.
type lookupTable struct {
	*enrich.Lookup
	rows int
}

func readLookup(c *config.Enrich, n int) (table lookupTable, err error) {
	data, err := bounded.ReadFile(c.Lookups[n].File, netlist.MaxSize)
	if err != nil {
		return table, fmt.Errorf("enrich.lookups[%d].file: %w", n, err)
	}
	table.Lookup, table.rows, err = netlist.Lookup(c, n, data)
	return table, err
}
