package config

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// reloadable lists the keys and sections that change without a restart.
var reloadable = []string{
	"worker.batch_rows",
	"worker.batch_interval",
	"enrich.exporters",
	"enrich.inventory",
	"enrich.sampling",
	"enrich.metadata_order",
	"enrich.snmp",
	"enrich.gnmi",
	"enrich.classifiers",
	"enrich.networks",
	"enrich.geoip",
	"enrich.as_order",
	"enrich.as_names_file",
	"enrich.as_names_url",
	"enrich.truncate",
	"detect.networks",
	"detect.host",
	"detect.prefix",
	"detect.rules",
	"console.views",
	"console.dashboards",
	"billing",
}

// within reports whether a key is one of the keys, or lies in one of the sections.
func within(key string, keys []string) bool {
	return slices.ContainsFunc(keys, func(k string) bool { return key == k || strings.HasPrefix(key, k+".") })
}

// Live holds the settings in force, which a reload or the registry can replace.
type Live struct {
	source  Source
	current atomic.Pointer[Config]

	mu     sync.Mutex // orders changes, and guards the rest
	local  *Config    // the settings in force, without the pushed ones
	pushed []*layer
	guards []func(*Config) error
}

// NewLive starts from settings that were loaded from source.
func NewLive(source Source, loaded *Config) *Live {
	l := &Live{source: source, local: loaded}
	l.current.Store(loaded)
	return l
}

// Current returns the settings in force. The result never changes.
func (l *Live) Current() *Config { return l.current.Load() }

// File returns the config file, or nothing if there is none.
func (l *Live) File() string { return l.source.File }

// Guard adds a check that a reloaded config must pass, for what Validate cannot
// know, such as whether the files that it names can be read.
func (l *Live) Guard(check func(*Config) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.guards = append(l.guards, check)
}

// Reload reads the source again. On an error nothing changes. It returns the
// keys that have a new value but keep the old one until a restart.
func (l *Live) Reload() (needRestart []string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next, err := l.source.Load()
	if err != nil {
		return nil, err
	}
	next.given = l.local.given
	// A failed `render > weir.yaml` leaves this, and the defaults would undo even truncation.
	if info, err := os.Stat(l.source.File); err == nil && info.Size() == 0 && !reflect.DeepEqual(next, l.local) {
		return nil, fmt.Errorf("%s: it is empty; write {} in it to go back to the defaults", l.source.File)
	}
	for _, check := range l.guards {
		if err := check(next); err != nil {
			return nil, err
		}
	}
	old := l.local.settings()
	for i, s := range next.settings() {
		if !within(s.key, reloadable) && differ(s.value, old[i].value) {
			needRestart = append(needRestart, s.key)
			s.value.Set(old[i].value)
		}
	}
	return needRestart, l.install(next, l.pushed)
}

// SetPushed replaces all pushed settings, which override the process's own.
// They are in the form that Pushable gives. On an error nothing changes.
func (l *Live) SetPushed(settings map[string]string) error {
	layers, err := pushedLayers(settings)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.install(l.local, layers)
}

func (l *Live) install(local *Config, pushed []*layer) error {
	next, err := apply(local.clone(), pushed)
	if err != nil {
		return err
	}
	l.local, l.pushed = local, pushed
	if !reflect.DeepEqual(next, l.Current()) {
		l.current.Store(next)
	}
	return nil
}

func differ(a, b reflect.Value) bool {
	if kind := a.Kind(); (kind == reflect.Slice || kind == reflect.Map) && a.Len() == 0 && b.Len() == 0 {
		return false
	}
	return !reflect.DeepEqual(a.Interface(), b.Interface())
}

// clone copies c and its lists. Validate writes to what it checks, and other
// goroutines may be reading c.
func (c *Config) clone() *Config {
	copied := *c
	walk("", reflect.ValueOf(&copied).Elem(), func(_ string, value reflect.Value) bool {
		if value.Kind() == reflect.Slice && value.Len() > 0 {
			value.Set(reflect.AppendSlice(reflect.Zero(value.Type()), value))
		}
		return true
	})
	return &copied
}
