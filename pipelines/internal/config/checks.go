package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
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

// unless skips a check that does not apply.
func unless(skip bool, err error) error {
	if skip {
		return nil
	}
	return err
}

// positive checks a count, size or duration.
func positive[T ~int | ~int32 | ~int64](key string, value T) error {
	return require(value > 0, key, "%v must be more than 0", value)
}

// oneOf lowers the value's case and checks that it is among the choices.
func oneOf(key string, value *string, choices ...string) error {
	*value = strings.ToLower(*value)
	return require(slices.Contains(choices, *value), key, "%q is not one of %s", *value, strings.Join(choices, ", "))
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
	return unless(value == "", addresses(key, value))
}

// optionalOneOf is like oneOf for a value that may be empty.
func optionalOneOf(key string, value *string, choices ...string) error {
	return unless(*value == "", oneOf(key, value, choices...))
}

// someOf is like oneOf for each value of a list.
func someOf(key string, values []string, choices ...string) error {
	return each(key, values, func(value *string, key string) error { return oneOf(key, value, choices...) })
}

// each checks every item of a list, under a key such as "enrich.exporters[0]".
func each[T any](key string, items []T, check func(item *T, key string) error) error {
	var errs []error
	for i := range items {
		errs = append(errs, check(&items[i], fmt.Sprintf("%s[%d]", key, i)))
	}
	return errors.Join(errs...)
}

// webURL checks that text is an http or https URL. The error does not quote it, since it may hold a secret.
func webURL(key, text string) error {
	u, err := url.Parse(text)
	return require(err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "",
		key, "must be an http or https URL, such as https://example.net/path")
}

// webURLWithoutUser is webURL for a key that is not hidden. The advice says what to do with credentials.
func webURLWithoutUser(key, text, advice string) error {
	if u, err := url.Parse(text); err == nil && u.User != nil {
		return require(false, key, "must not hold credentials; %s", advice)
	}
	return webURL(key, text)
}

// subnetsGiven checks that no item of a list is empty.
func subnetsGiven(key string, subnets []Subnet) error {
	return each(key, subnets, func(s *Subnet, key string) error {
		return require(s.IsValid(), key, "give a prefix, such as 192.0.2.0/24")
	})
}

// distinct keeps the first of the items that have one key. Repeats add nothing but work.
func distinct[T any](items []T, key func(T) string) []T {
	seen := map[string]bool{}
	return slices.DeleteFunc(items, func(item T) bool {
		repeat := seen[key(item)]
		seen[key(item)] = true
		return repeat
	})
}

// distinctLast is distinct for a list in which the last item wins.
func distinctLast[T any](items []T, key func(T) string) []T {
	slices.Reverse(items)
	items = distinct(items, key)
	slices.Reverse(items)
	return items
}
