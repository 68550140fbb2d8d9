package config

import (
	"encoding"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

var configType = reflect.TypeFor[Config]()

// isScalar reports whether a value of type t is written as one piece of text.
func isScalar(t reflect.Type) bool {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return true
	}
	return t.Kind() != reflect.Struct && t.Kind() != reflect.Slice && t.Kind() != reflect.Map
}

// isSection reports whether t has keys of its own.
func isSection(t reflect.Type) bool { return t.Kind() == reflect.Struct && !isScalar(t) }

// keysOf yields a section's keys and their fields, in the order declared.
func keysOf(section reflect.Type) iter.Seq2[string, reflect.StructField] {
	return func(yield func(string, reflect.StructField) bool) {
		for _, k := range declaredKeys(section) {
			if !yield(k.name, k.field) {
				return
			}
		}
	}
}

type declaredKey struct {
	name, folded string
	field        reflect.StructField
}

// keyCache maps a section's type to its []declaredKey. Reflection would take most of a large file's time.
var keyCache sync.Map

func declaredKeys(section reflect.Type) []declaredKey {
	cached, _ := keyCache.Load(section)
	keys, found := cached.([]declaredKey)
	if !found {
		for _, field := range reflect.VisibleFields(section) {
			if name, _, _ := strings.Cut(field.Tag.Get("koanf"), ","); name != "" && name != "-" {
				keys = append(keys, declaredKey{name, fold(name), field})
			}
		}
		keyCache.Store(section, keys)
	}
	return keys
}

// firstKey returns the first of a section's settings.
func firstKey(section reflect.Type) string {
	first := declaredKeys(section)[0]
	if isSection(first.field.Type) {
		return join(first.name, firstKey(first.field.Type))
	}
	return first.name
}

// setting is a key that holds a value, not a section.
type setting struct {
	key   string // in full, such as "kafka.tls.ca_file"
	doc   string
	value reflect.Value
}

// settingsOf lists the settings of a section and of the sections within it.
func settingsOf(prefix string, section reflect.Value) []setting {
	var all []setting
	for name, field := range keysOf(section.Type()) {
		key, value := join(prefix, name), section.FieldByIndex(field.Index)
		if isSection(field.Type) {
			all = append(all, settingsOf(key, value)...)
		} else {
			all = append(all, setting{key, field.Tag.Get("doc"), value})
		}
	}
	return all
}

func (c *Config) settings() []setting { return settingsOf("", reflect.ValueOf(c).Elem()) }

// walk visits a value and all within it, under keys such as "enrich.exporters[0].name".
// It leaves out what lies within one for which visit returns false.
func walk(key string, value reflect.Value, visit func(key string, value reflect.Value) bool) {
	switch {
	case !visit(key, value):
	case isSection(value.Type()):
		for name, field := range keysOf(value.Type()) {
			walk(join(key, name), value.FieldByIndex(field.Index), visit)
		}
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			walk(fmt.Sprintf("%s[%d]", key, i), value.Index(i), visit)
		}
	}
}

func join(section, name string) string {
	if section == "" {
		return name
	}
	return section + "." + name
}

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// fold makes data_dir, DATA_DIR, data-dir and dataDir alike.
func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

// findKey returns the proper name and the type of a section's key.
func findKey(section reflect.Type, typed string) (string, reflect.Type, bool) {
	typed = fold(typed)
	for _, k := range declaredKeys(section) {
		if k.folded == typed {
			return k.name, k.field.Type, true
		}
	}
	return "", nil, false
}

var errUnknownKey = errors.New("unknown key")

// unknownKey words the error for a key that the section at prefix lacks. The
// typed key may have dots.
func unknownKey(prefix string, section reflect.Type, typed string) error {
	var candidates []string
	for name := range keysOf(section) {
		candidates = append(candidates, join(prefix, name))
	}
	for _, s := range settingsOf(prefix, reflect.Zero(section)) {
		candidates = append(candidates, s.key)
	}
	if !strings.Contains(prefix, "[") { // it may be a right key under the wrong section
		for _, s := range settingsOf("", reflect.Zero(configType)) {
			candidates = append(candidates, s.key)
		}
	}
	full := join(prefix, typed)
	nearest, least := "", 0
	for _, candidate := range candidates {
		if d := distance(full, candidate); nearest == "" || d < least {
			nearest, least = candidate, d
		}
	}
	return fmt.Errorf("%w %.200q; did you mean %q?", errUnknownKey, full, nearest)
}

// distance says how unlikely it is that someone who typed one key meant another.
func distance(typed, candidate string) int {
	typed, candidate = fold(typed[:min(len(typed), 200)]), fold(candidate)
	d := levenshtein.ComputeDistance(typed, candidate)
	if lastName(typed) == lastName(candidate) || strings.HasPrefix(candidate, typed) {
		// Misplaced or cut short: nearer than all but a typo of two letters.
		return min(100*d, 200+d)
	}
	return 100 * d
}

func lastName(key string) string { return key[strings.LastIndexByte(key, '.')+1:] }

// isPath reports whether a key's values name files or folders.
func isPath(key string) bool {
	name, _, _ := strings.Cut(lastName(key), "[")
	name = name[strings.LastIndexByte(name, '_')+1:]
	return name == "file" || name == "files" || name == "dir"
}
