package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/v2"
)

// maxErrors is how many mistakes are reported at once.
const maxErrors = 10

// Source says where settings come from, beside the defaults and the environment.
type Source struct {
	File string   // a YAML file, or empty
	Sets []string // key=value pairs, which override all else
}

// Load reads the settings: defaults, then the file, the environment and the
// pairs. Its error has a line for each mistake, which says where it was made.
func (s Source) Load() (*Config, error) {
	layers, err := s.layers(os.Environ())
	if err != nil {
		return nil, err
	}
	c := Default()
	c.given = map[string]bool{}
	for _, s := range c.settings() {
		c.given[s.key] = setBy(layers, s.key)
	}
	return apply(c, layers)
}

func setBy(layers []*layer, key string) bool {
	return slices.ContainsFunc(layers, func(l *layer) bool { return l.places[key] != "" })
}

// IsSet reports whether a key such as "kafka.retention" was given a value, even
// its default. One that was not must never change what is already stored. It
// panics if there is no such key.
func (c *Config) IsSet(key string) bool {
	defaults := Default().settings()
	i := slices.IndexFunc(defaults, func(s setting) bool { return s.key == key })
	return differ(c.settings()[i].value, defaults[i].value) || c.given[key]
}

// layers reads what s and the variables set, weakest first.
func (s Source) layers(variables []string) ([]*layer, error) {
	var layers []*layer
	var errs []error
	add := func(l *layer, err error) {
		if errs = append(errs, err); l != nil {
			layers = append(layers, l)
		}
	}
	if s.File != "" {
		add(fileLayer(s.File))
	}
	for _, variable := range slices.Sorted(slices.Values(variables)) {
		add(variableLayer(variable))
	}
	for _, pair := range s.Sets {
		add(flagLayer(pair))
	}
	return layers, summarize(flatten(errors.Join(errs...)))
}

// apply sets the layers' values in c, and checks the result. It replaces lists
// and maps rather than writing into them, so c may share them with another Config.
func apply(c *Config, layers []*layer) (*Config, error) {
	k := koanf.New(".")
	for _, l := range layers {
		if err := k.Load(confmap.Provider(l.tree, ""), nil); err != nil {
			return nil, err
		}
	}
	err := k.UnmarshalWithConf("", c, koanf.UnmarshalConf{
		DecoderConfig: &mapstructure.DecoderConfig{ZeroFields: true, DecodeHook: decodeScalar},
	})
	if err != nil {
		return nil, err
	}
	errs := append(c.placeholders(), flatten(c.Validate())...)
	for i, err := range errs[:min(len(errs), maxErrors)] {
		errs[i] = locate(err, layers)
	}
	if len(errs) > 0 {
		return nil, summarize(errs)
	}
	return c, nil
}

func decodeScalar(_, to reflect.Type, data any) (any, error) {
	if text, ok := data.(string); ok {
		return parseScalar(to, text)
	}
	return data, nil
}

// locate puts, before an error that starts with a key, the place that set the key.
func locate(err error, layers []*layer) error {
	key, _, _ := strings.Cut(err.Error(), ": ")
	for {
		for _, l := range slices.Backward(layers) {
			if place, ok := l.places[key]; ok {
				return fmt.Errorf("%s: %w", place, err)
			}
		}
		parent := strings.LastIndexAny(key, ".[")
		if parent < 0 {
			return err
		}
		key = key[:parent]
	}
}

// flatten lists the errors that errors.Join has put together.
func flatten(err error) []error {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return []error{err}
	}
	var errs []error
	for _, err := range joined.Unwrap() {
		errs = append(errs, flatten(err)...)
	}
	return errs
}

func summarize(errs []error) error {
	if more := len(errs) - maxErrors; more > 0 {
		errs = append(errs[:maxErrors], fmt.Errorf("and %d more", more))
	}
	return errors.Join(errs...)
}
