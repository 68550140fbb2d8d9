package config

import (
	"fmt"
	"os"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"github.com/knadh/koanf/parsers/yaml"
	"github.com/knadh/koanf/providers/confmap"
	"github.com/knadh/koanf/v2"
)

// Source says where settings come from, beside the defaults and the environment.
type Source struct {
	File string   // a YAML file, or empty
	Sets []string // key=value pairs, which override all else
}

// Load reads the settings: defaults, then the file, the environment and the pairs.
func (s Source) Load() (*Config, error) {
	k := koanf.New(".")
	if s.File != "" {
		text, err := os.ReadFile(s.File)
		if err != nil {
			return nil, err
		}
		tree, err := yaml.Parser().Unmarshal(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", s.File, err)
		}
		if err := k.Load(confmap.Provider(tree, ""), nil); err != nil {
			return nil, err
		}
	}
	for _, pair := range s.Sets {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, fmt.Errorf("--set %s: write key=value", pair)
		}
		if err := k.Set(key, value); err != nil {
			return nil, err
		}
	}
	c := Default()
	err := k.UnmarshalWithConf("", c, koanf.UnmarshalConf{DecoderConfig: &mapstructure.DecoderConfig{
		ErrorUnused: true, WeaklyTypedInput: true, ZeroFields: true,
		DecodeHook: mapstructure.ComposeDecodeHookFunc(
			mapstructure.StringToTimeDurationHookFunc(),
			mapstructure.StringToWeakSliceHookFunc(","),
			mapstructure.TextUnmarshallerHookFunc(),
		),
	}})
	if err != nil {
		return nil, err
	}
	return c, c.Validate()
}
