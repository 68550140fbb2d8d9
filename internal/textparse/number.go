package textparse

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	grouped      = regexp.MustCompile(`^[0-9]{1,3}([,'\pZ][0-9]{3})+$`)
	dotGrouped   = regexp.MustCompile(`^[0-9]{1,3}(\.[0-9]{3})+$`)
	zeroDecimals = regexp.MustCompile(`^(.*[0-9])[.,]0{1,2}$`)
	scientific   = regexp.MustCompile(`^([0-9])(?:[.,]([0-9]+))?[eE]\+?0?([0-9])$`)
)

// Digits undoes what a spreadsheet does to a whole number: separators of thousands, decimals
// that are zero, and an exponent. Text that is no such number is returned as it is.
func Digits(text string) (string, error) {
	number := zeroDecimals.ReplaceAllString(text, "$1")
	if parts := scientific.FindStringSubmatch(text); parts != nil {
		places := int(parts[3][0] - '0')
		if len(parts[2]) < places || strings.Trim(parts[2][places:], "0") != "" {
			return "", fmt.Errorf("%q may have lost digits; format the column as text, and write the number in full", text)
		}
		return parts[1] + parts[2][:places], nil
	}
	switch {
	case strings.Count(text, ".") == 1 && strings.HasSuffix(text, ".000"):
		return "", fmt.Errorf("%q may have a decimal point or a separator of thousands; write it with neither", text)
	case grouped.MatchString(number) || dotGrouped.MatchString(number):
		return strings.Join(strings.FieldsFunc(number, notDigit), ""), nil
	case !strings.ContainsFunc(number, notDigit):
		return number, nil
	}
	return text, nil
}

func notDigit(c rune) bool { return c < '0' || c > '9' }
