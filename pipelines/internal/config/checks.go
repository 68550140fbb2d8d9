package config

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
)

// require returns an error that names the key, unless ok.
func require(ok bool, key, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf("%s: %s", key, fmt.Sprintf(format, args...))
}

// positive checks a count, size or duration.
func positive[T ~int | ~int32 | ~int64](key string, value T) error {
	return require(value > 0, key, "%v must be more than 0", value)
}

// oneOf lowers the value's case and checks that it is among the choices.
func oneOf(key string, value *string, choices ...string) error {
	*value = strings.ToLower(*value)
	return require(slices.Contains(choices, *value), key, "%q is not one of %q", *value, choices)
}

// addresses checks that each value has the form host:port.
func addresses(key string, values ...string) error {
	for _, value := range values {
		_, port, err := net.SplitHostPort(value)
		if err == nil {
			_, err = strconv.ParseUint(port, 10, 16)
		}
		if err != nil {
			return fmt.Errorf("%s: %q must be host:port, such as 127.0.0.1:9000, [::1]:9000 or :9000", key, value)
		}
	}
	return nil
}

// optionalAddress is like addresses for a value that may be empty.
func optionalAddress(key, value string) error {
	if value == "" {
		return nil
	}
	return addresses(key, value)
}
