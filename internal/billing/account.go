// Package billing is the arithmetic of bills: an account's terms, its periods, the
// 95th percentile of its samples, and what that costs. It has no I/O and no clock.
package billing

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/shopspring/decimal"
	"golang.org/x/text/currency"

	"github.com/weirflow/weir/internal/timeparse"
)

// Terms is an account as its operator wrote it.
type Terms struct {
	Name         string `json:"name"`
	Filter       string `json:"filter"`
	Method       string `json:"method"`
	Source       string `json:"source"`
	Layer        string `json:"layer"`
	TimeZone     string `json:"time_zone"`
	StartDay     string `json:"start_day"`
	Commit       string `json:"commit"`
	Price        string `json:"price"`
	OveragePrice string `json:"overage_price"`
	Currency     string `json:"currency"`
}

// Or fills what t leaves empty of its calendar and currency.
func (t Terms) Or(defaults Terms) Terms {
	t.TimeZone, t.StartDay, t.Currency = cmp.Or(t.TimeZone, defaults.TimeZone), cmp.Or(t.StartDay, defaults.StartDay), cmp.Or(t.Currency, defaults.Currency)
	return t
}

// Method says how samples become the billed figure.
type Method string

// The methods. The first five take the 95th percentile.
const (
	Max       Method = "max"        // the larger of the two directions' own percentiles
	MaxSample Method = "max_sample" // of the larger direction in each sample
	Sum       Method = "sum"        // of in plus out
	In        Method = "in"
	Out       Method = "out"
	Volume    Method = "volume" // the bytes of both directions
	VolumeIn  Method = "volume_in"
	VolumeOut Method = "volume_out"
)

// ByVolume reports whether the method bills bytes, and not a rate.
func (m Method) ByVolume() bool { return m == Volume || m == VolumeIn || m == VolumeOut }

// Source says where samples come from.
type Source string

// The sources.
const (
	Flows    Source = "flows"
	Counters Source = "counters"
	Fill     Source = "fill" // flows, and counters where those are missing
)

// Account is checked Terms.
type Account struct {
	Terms    Terms // with the defaults written in
	Method   Method
	Source   Source
	Frames   bool // count Ethernet frames, and not IP packets
	Zone     *time.Location
	StartDay int

	commit, price, overage decimal.NullDecimal // commit is in bit/s or bytes
}

const maxName = 200

// Account checks the terms, all but the filter's text. An error starts with the field at fault.
func (t Terms) Account() (*Account, error) {
	t.Name, t.Currency = strings.TrimSpace(t.Name), strings.TrimSpace(t.Currency)
	switch {
	case t.Name == "":
		return nil, errors.New("name: give the account a name")
	case len(t.Name) > maxName || strings.ContainsFunc(t.Name, unicode.IsControl):
		return nil, fmt.Errorf("name: %.40q must be one line of at most %d bytes", t.Name, maxName)
	case strings.TrimSpace(t.Filter) == "":
		return nil, errors.New("filter: say which interfaces or networks are the account's, such as in_if_provider = acme")
	}
	a := &Account{}
	var errs []error
	field := func(name string, err error) {
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	}
	field("method", choose(&t.Method, Max, MaxSample, Sum, In, Out, Volume, VolumeIn, VolumeOut))
	field("source", choose(&t.Source, Flows, Counters, Fill))
	if a.Method, a.Source = Method(t.Method), Source(t.Source); a.Source == Counters {
		t.Layer = cmp.Or(t.Layer, "frame")
	}
	field("layer", choose(&t.Layer, "ip", "frame"))
	a.Frames = t.Layer == "frame"
	var err error
	a.Zone, err = timeparse.Zone(t.TimeZone)
	field("time_zone", err)
	a.StartDay, err = StartDay(t.StartDay)
	field("start_day", err)
	a.commit, err = parseCommit(t.Commit, a.Method.ByVolume())
	field("commit", err)
	a.price, err = parsePrice(t.Price)
	field("price", err)
	a.overage, err = parsePrice(t.OveragePrice)
	field("overage_price", err)
	if len(errs) > 0 {
		return nil, errs[0]
	}
	if a.commit.Decimal.IsPositive() && a.overage.Valid && !a.price.Valid {
		return nil, errors.New("price: give the price of the commit too; it may be 0")
	}
	t.TimeZone, t.StartDay = a.Zone.String(), strconv.Itoa(a.StartDay)
	a.Terms = t
	return a, nil
}

// choose spells a choice in the one way. The first is the default.
func choose[T ~string](value *string, choices ...T) error {
	typed := *value
	*value = cmp.Or(strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(typed), "-", " ")), "_"), string(choices[0]))
	if !slices.Contains(choices, T(*value)) {
		return fmt.Errorf("%.40q is not one of %q", typed, choices)
	}
	return nil
}

// StartDay reads the day of the month on which periods start. Empty is the first.
func StartDay(text string) (int, error) {
	day, err := parseNumber(cmp.Or(strings.TrimRight(strings.TrimSpace(text), "stndrh."), "1"))
	if err != nil || !day.IsInteger() || day.IsZero() || day.IntPart() > 31 {
		return 0, fmt.Errorf("%.40q is not a day of the month, from 1 to 31", text)
	}
	return int(day.IntPart()), nil
}

// amount is what a billed figure costs, which is in bit/s or bytes. Prices are for a Mbit/s or a GB.
func (a *Account) amount(billed uint64) string {
	if !a.price.Valid && !a.overage.Valid {
		return ""
	}
	over := decimal.Max(decimal.NewFromUint64(billed).Sub(a.commit.Decimal), decimal.Zero)
	overage := a.price.Decimal
	if a.overage.Valid {
		overage = a.overage.Decimal
	}
	unit := int32(mega)
	if a.Method.ByVolume() {
		unit = giga
	}
	return a.commit.Decimal.Mul(a.price.Decimal).Add(over.Mul(overage)).Shift(-unit).StringFixed(a.places())
}

// places is how many decimals the account's currency has.
func (a *Account) places() int32 {
	unit, err := currency.ParseISO(a.Terms.Currency)
	if err != nil {
		return 2
	}
	scale, _ := currency.Standard.Rounding(unit)
	return int32(scale)
}
