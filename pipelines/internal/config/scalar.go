package config

import (
	"encoding"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var durationType = reflect.TypeFor[time.Duration]()

// parseScalar reads text as a value of type t.
func parseScalar(t reflect.Type, text string) (any, error) {
	target := reflect.New(t)
	value, word := target.Elem(), strings.TrimSpace(text)
	var err error
	switch u, custom := target.Interface().(encoding.TextUnmarshaler); {
	case custom:
		err = u.UnmarshalText([]byte(word))
	case t == durationType:
		return parseDuration(word)
	case t.Kind() == reflect.String:
		value.SetString(text)
	case t.Kind() == reflect.Bool:
		return parseBool(word)
	default:
		err = setNumber(value, word)
	}
	return value.Interface(), err
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is not true or false", text)
}

func setNumber(value reflect.Value, text string) error {
	digits, bits := strings.TrimPrefix(strings.ReplaceAll(text, "_", ""), "+"), value.Type().Bits()
	switch {
	case value.CanInt():
		n, err := strconv.ParseInt(digits, 10, bits)
		if value.SetInt(n); err == nil {
			return nil
		}
		if n != 0 {
			return fmt.Errorf("%s is out of range; the limit is %d", text, n)
		}
		return fmt.Errorf("%q is not a whole number", text)
	case value.CanUint():
		n, err := strconv.ParseUint(digits, 10, bits)
		if value.SetUint(n); err == nil {
			return nil
		}
		return fmt.Errorf("%q is not a whole number from 0 to %d", text, ^uint64(0)>>(64-bits))
	}
	n, err := strconv.ParseFloat(digits, bits)
	if value.SetFloat(n); err != nil {
		return fmt.Errorf("%q is not a number", text)
	}
	return nil
}

const day = 24 * time.Hour

var daysPattern = regexp.MustCompile(`^([0-9]{1,5})d(?:ays?)?([0-9].*)?$`)

// parseDuration is time.ParseDuration with days.
func parseDuration(text string) (time.Duration, error) {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n != 0 {
		return 0, fmt.Errorf("%[1]s has no unit; write %[1]ss, %[1]sm, %[1]sh or %[1]sd", text)
	}
	days, rest := 0, strings.ReplaceAll(text, " ", "")
	if parts := daysPattern.FindStringSubmatch(rest); parts != nil {
		days, _ = strconv.Atoi(parts[1])
		rest = "0s" + parts[2]
	}
	d, err := time.ParseDuration(rest)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration, such as 500ms, 30s, 5m, 12h or 7d", text)
	}
	return time.Duration(days)*day + d, nil
}

// formatScalar writes a value so that parseScalar reads it back, unless it is a Secret.
func formatScalar(value reflect.Value) string {
	switch v := value.Interface().(type) {
	case encoding.TextMarshaler:
		text, _ := v.MarshalText()
		return string(text)
	case time.Duration:
		return FormatDuration(v)
	}
	return fmt.Sprint(value.Interface())
}

// FormatDuration writes a duration as a user would in a config.
func FormatDuration(d time.Duration) string {
	if d > day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}
