package config

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/weirflow/weir/internal/bounded"
)

// CheckCertificates reads every certificate and key that c names.
func (c *Config) CheckCertificates() error {
	return checkCertificates("", reflect.ValueOf(c).Elem(), map[TLS]bool{})
}

func checkCertificates(key string, value reflect.Value, seen map[TLS]bool) error {
	var errs []error
	switch v := value.Interface().(type) {
	case TLS:
		v.ServerName = ""
		if seen[v] { // many targets may share the same files
			return nil
		}
		seen[v] = true
		if _, err := v.Client(); err != nil {
			return fmt.Errorf("%s.%w", key, err)
		}
		return nil
	case string:
		if name := lastName(key); v != "" && (strings.HasSuffix(name, "ca_file") || name == "cert_file" || name == "key_file") {
			if _, err := bounded.ReadFile(v, bounded.Credential); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
		}
	}
	if isSection(value.Type()) {
		for name, field := range keysOf(value.Type()) {
			errs = append(errs, checkCertificates(join(key, name), value.FieldByIndex(field.Index), seen))
		}
	} else if value.Kind() == reflect.Slice {
		for i := range value.Len() {
			errs = append(errs, checkCertificates(fmt.Sprintf("%s[%d]", key, i), value.Index(i), seen))
		}
	}
	return errors.Join(errs...)
}
