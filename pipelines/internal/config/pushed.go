package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// pushable lists the keys and sections that the registry may set. None holds a
// secret or names a file.
var pushable = []string{
	"worker.batch_rows",
	"worker.batch_interval",
	"enrich.sampling",
	"enrich.classifiers",
	"enrich.metadata_order",
	"enrich.as_order",
}

// Pushable reads and checks the settings that s sets, without the environment.
// It gives each key's value as --set takes it. A key that cannot be pushed is an error.
func Pushable(s Source) (map[string]string, error) {
	layers, err := s.layers(nil)
	if err != nil {
		return nil, err
	}
	if err := onlyPushable(layers); err != nil {
		return nil, err
	}
	c, err := apply(Default(), layers)
	if err != nil {
		return nil, err
	}
	settings := map[string]string{}
	for _, s := range c.settings() {
		if setBy(layers, s.key) {
			settings[s.key] = s.text()
		}
	}
	return settings, nil
}

func pushedLayers(settings map[string]string) ([]*layer, error) {
	var layers []*layer
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		l, err := pairLayer("pushed settings", key, settings[key])
		if err != nil {
			return nil, err
		}
		layers = append(layers, l)
	}
	return layers, onlyPushable(layers)
}

func onlyPushable(layers []*layer) error {
	var errs []error
	for _, s := range Default().settings() {
		for _, l := range layers {
			if place, set := l.places[s.key]; set && !within(s.key, pushable) {
				errs = append(errs, fmt.Errorf("%s: %s: cannot be pushed; set it in each node's own config. The keys that can be pushed are %s",
					place, s.key, strings.Join(pushable, ", ")))
			}
		}
	}
	return summarize(errs)
}
