package billing

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/shopspring/decimal"
)

// Powers of ten.
const (
	mega = 6
	giga = 9
)

var (
	// A number, with a currency or a unit around it.
	quantity  = regexp.MustCompile(`^((?:[A-Z]{0,3}\p{Sc}|[A-Z]{3})?)[\s\pZ]*([0-9.,](?:[0-9.,'’\pZ]*[0-9])?(?:[eE][+-]?[0-9]{1,2})?)[\s\pZ]*(\D*)$`)
	withPoint = regexp.MustCompile(`^([0-9]*|[1-9][0-9]{0,2}([,'’\pZ][0-9]{3})+)(\.[0-9]+)?([eE].*)?$`)
	withComma = regexp.MustCompile(`^([0-9]*|[1-9][0-9]{0,2}([.'’\pZ][0-9]{3})+)(,[0-9]+)?([eE].*)?$`)
	grouping  = regexp.MustCompile(`[.,'’\pZ]`)
	money     = regexp.MustCompile(`^(\p{Sc}|[A-Z]{3})?$`)
	rateUnit  = regexp.MustCompile(`^([kmgt]?)(?:b|bit|bps|b/s|bit/s|bits/s)?$`)
	sizeUnit  = regexp.MustCompile(`^([kmgtp]?)(?:b|bytes?)?$`)
)

// Mark is a decimal mark: '.', ',', or 0 if it is not known.
type Mark byte

// MarkOf returns the decimal mark that a number shows. 1,5 and 1.000,00 show
// one. 12 shows none, and neither does 1.250, which is ambiguous.
func MarkOf(text string) (mark Mark, ambiguous bool) {
	parts := quantity.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil || !strings.ContainsAny(parts[2], ".,") {
		return 0, false
	}
	switch point, comma := withPoint.MatchString(parts[2]), withComma.MatchString(parts[2]); {
	case point && !comma:
		return '.', false
	case comma && !point:
		return ',', false
	default:
		return 0, point
	}
}

// Plain rewrites a number that has this decimal mark with a point and no grouping.
// What stands around the number stays, and so does text that is no such number.
func (m Mark) Plain(text string) string {
	parts := quantity.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil || m == 0 || !map[Mark]*regexp.Regexp{'.': withPoint, ',': withComma}[m].MatchString(parts[2]) {
		return text
	}
	whole, fraction, has := strings.Cut(parts[2], string(m))
	if whole = grouping.ReplaceAllString(whole, ""); has {
		whole += "." + fraction
	}
	return strings.TrimSpace(parts[1] + whole + " " + parts[3])
}

// parseQuantity reads a number, and returns what stands before and after it. A lone point is a decimal point.
func parseQuantity(text string) (before string, n decimal.Decimal, after string, err error) {
	mark, ambiguous := MarkOf(text)
	if ambiguous && strings.Contains(text, ",") {
		return "", n, "", fmt.Errorf("the comma in %.40q may be a decimal comma or set off thousands; use a decimal point, and no separator of thousands", text)
	}
	if mark == 0 {
		mark = '.'
	}
	parts := quantity.FindStringSubmatch(strings.TrimSpace(mark.Plain(text)))
	if parts != nil && len(parts[2]) <= 40 {
		if n, err = decimal.NewFromString(parts[2]); err == nil && n.LessThan(decimal.New(1, 18)) {
			return parts[1], n, parts[3], nil
		}
	}
	return "", n, "", fmt.Errorf("%.40q is not a number of 0 or more, such as 0.35", text)
}

func parseNumber(text string) (decimal.Decimal, error) {
	before, n, after, err := parseQuantity(text)
	if err == nil && before+after != "" {
		err = fmt.Errorf("%.40q is not a plain number", text)
	}
	return n, err
}

// parsePrice reads a price, which a spreadsheet may have saved with its currency.
func parsePrice(text string) (decimal.NullDecimal, error) {
	if strings.TrimSpace(text) == "" {
		return decimal.NullDecimal{}, nil
	}
	_, n, after, err := parseQuantity(text)
	if err == nil && !money.MatchString(after) {
		err = fmt.Errorf("%.40q has more than a price; give only the number, for one Mbit/s, or one GB of volume", text)
	}
	return decimal.NewNullDecimal(n), err
}

// parseCommit reads a rate in bit/s or a volume in bytes. A bare number is in Mbit/s or GB.
func parseCommit(text string, volume bool) (decimal.NullDecimal, error) {
	if strings.TrimSpace(text) == "" {
		return decimal.NullDecimal{}, nil
	}
	before, n, after, err := parseQuantity(text)
	if err != nil {
		return decimal.NullDecimal{}, err
	}
	pattern, power, wanted := rateUnit, mega, "a rate in Mbit/s, or with a unit, such as 10G or 500 Mbit/s"
	if volume {
		pattern, power, wanted = sizeUnit, giga, "a volume in GB, or with a unit, such as 20 TB"
	}
	unit := pattern.FindStringSubmatch(strings.ToLower(after))
	switch inBytes := strings.HasSuffix(strings.TrimSuffix(after, "/s"), "B"); {
	case unit == nil || before != "" || inBytes && !volume:
		return decimal.NullDecimal{}, fmt.Errorf("%.40q is not %s", text, wanted)
	case unit[1] != "":
		power = 3 * (1 + strings.Index("kmgtp", unit[1]))
	case after != "":
		power = 0
	}
	// 1000000000 with no unit was meant as bit/s, and would be billed a million times over.
	if n = n.Shift(int32(power)); !volume && n.GreaterThanOrEqual(decimal.New(1, 13)) && after == "" || n.GreaterThanOrEqual(decimal.New(1, 18)) {
		return decimal.NullDecimal{}, fmt.Errorf("%.40q is too large for %s", text, wanted)
	}
	return decimal.NewNullDecimal(n.Round(0)), nil
}
