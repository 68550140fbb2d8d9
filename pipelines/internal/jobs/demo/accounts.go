package demo

import (
	"fmt"
	"time"
)

// AccountSettings bills the transit providers and the customers, each in another way.
// Their periods have only just begun, since the demo has one day of history.
func AccountSettings(now time.Time) []string {
	var accounts []object
	for _, site := range sites {
		accounts = append(accounts, object{
			"name": site.transit, "filter": "in_if_provider = " + site.transit, "commit": "2G", "price": "0.12", "overage_price": "0.18",
		})
	}
	for i, terms := range []object{
		{"commit": "20G", "price": "0.25", "overage_price": "0.40"},
		{"commit": "10G", "price": "0.30", "overage_price": "0.45", "method": "max_sample", "source": "fill"},
		{"price": "0.35", "method": "sum"},
		{"price": "0.002", "method": "volume", "filter": fmt.Sprintf("src_net_name = %q", customers[3].name)},
	} {
		if terms["name"] = customers[i].name; terms["filter"] == nil {
			terms["filter"] = fmt.Sprintf("in_if_provider = %q", customers[i].name)
		}
		accounts = append(accounts, terms)
	}
	return []string{
		setting("billing.accounts", accounts), "billing.files=[]", "billing.currency=EUR", "billing.time_zone=UTC",
		fmt.Sprint("billing.start_day=", now.UTC().Add(-2*time.Hour).Day()),
	}
}
