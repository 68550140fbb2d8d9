package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/timeparse"
)

// Billing sets who is billed, and how.
type Billing struct {
	Accounts []Account `koanf:"accounts" doc:"The accounts. With none here or in a file, each provider of an external interface is one."`
	Files    []string  `koanf:"files" doc:"CSV files of more accounts, with a column for each key of an account. They are read for every bill."`
	TimeZone string    `koanf:"time_zone" doc:"The IANA time zone of an account that names none."`
	StartDay string    `koanf:"start_day" doc:"The start day of an account that names none."`
	Currency string    `koanf:"currency" doc:"The currency of an account that names none."`
}

// Account is a customer or a provider, and the terms of its bills.
type Account struct {
	Name         string `koanf:"name" doc:"Its name, under which its closed bills are kept."`
	Filter       string `koanf:"filter" doc:"Its interfaces or networks, on either side of a flow, such as in_if_provider = acme."`
	Method       string `koanf:"method" doc:"How it is billed: max, max_sample, sum, in, out, volume, volume_in or volume_out. The default, max, bills the larger of the two directions' 95th percentiles."`
	Source       string `koanf:"source" doc:"Where its figures come from: flows, which is the default, counters, or fill, which takes counters where flows are missing."`
	Layer        string `koanf:"layer" doc:"Which bytes count: ip or frame. The default is frame for a bill from counters, and otherwise ip."`
	TimeZone     string `koanf:"time_zone" doc:"The IANA time zone of its periods."`
	StartDay     string `koanf:"start_day" doc:"The day of the month on which its periods start. In a shorter month, that is the last day."`
	Commit       string `koanf:"commit" doc:"The committed usage, which is always paid for: Mbit/s, or GB for a bill by volume, or a number with a unit, such as 10G."`
	Price        string `koanf:"price" doc:"The price of one Mbit/s for a period, or of one GB."`
	OveragePrice string `koanf:"overage_price" doc:"The price for usage above the commit. By default it is price."`
	Currency     string `koanf:"currency" doc:"Shown with amounts. An ISO code such as JPY also sets their decimals, which are otherwise two."`
}

func defaultBilling() Billing { return Billing{TimeZone: "UTC", StartDay: "1"} }

// Defaults returns the terms that an account has unless it says otherwise.
func (b *Billing) Defaults() billing.Terms {
	return billing.Terms{TimeZone: b.TimeZone, StartDay: b.StartDay, Currency: b.Currency}
}

func (b *Billing) validate() error {
	if _, err := timeparse.Zone(b.TimeZone); err != nil {
		return fmt.Errorf("billing.time_zone: %w", err)
	}
	if _, err := billing.StartDay(b.StartDay); err != nil {
		return fmt.Errorf("billing.start_day: %w", err)
	}
	names := map[string]bool{}
	return each("billing.accounts", b.Accounts, func(a *Account, key string) (err error) {
		if _, err = billing.Terms(*a).Account(); err != nil {
			err = fmt.Errorf("%s.%w", key, err)
		}
		name := strings.ToLower(strings.TrimSpace(a.Name))
		repeated := names[name]
		names[name] = true
		return errors.Join(err, require(!repeated, key+".name", "%q is used twice", a.Name))
	})
}
