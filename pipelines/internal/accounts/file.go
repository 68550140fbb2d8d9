package accounts

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
)

const maxFileSize = 32 << 20

// The places of the columns. The filter is first, since it cannot start with # as a name can.
const (
	filter = iota
	name
	method
	source
	layer
	timeZone
	startDay
	currency
	commit
	price
	overagePrice
)

var columns = [][]string{
	filter:       {"filter"},
	name:         {"name", "account", "accountname", "customer"},
	method:       {"method"},
	source:       {"source"},
	layer:        {"layer"},
	timeZone:     {"timezone", "tz", "zone"},
	startDay:     {"startday", "billingday", "day"},
	currency:     {"currency"},
	commit:       {"commit", "commitment", "cdr"},
	price:        {"price", "commitprice"},
	overagePrice: {"overageprice", "overage", "burstprice"},
}

// aboutMoney matches the name of a column that would change the amount if it were understood.
var aboutMoney = regexp.MustCompile(`(?i)commit|price|overage|burst`)

func readFile(path string) ([]entry, error) {
	data, err := bounded.ReadFile(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	return parse(path, data)
}

func parse(path string, data []byte) (entries []entry, err error) {
	sheet, err := netlist.ReadSheet(path, data, columns)
	if err != nil {
		return nil, err
	}
	for _, header := range sheet.Ignored {
		if aboutMoney.MatchString(header) {
			return nil, fmt.Errorf("%s: the column %q is not understood, and may bear on the amount; name it commit, price or overage_price, with any unit in its values, or remove it", path, header)
		}
	}
	if len(sheet.Rows) == 0 {
		return nil, fmt.Errorf("%s: it has no accounts below its header", path)
	}
	mark := decimalMark(sheet)
	for _, row := range sheet.Rows {
		v, place := row.Values, fmt.Sprintf("%s:%d: ", path, row.Line)
		for _, column := range []int{commit, price, overagePrice} {
			if _, ambiguous := billing.MarkOf(v[column]); !ambiguous {
				continue
			}
			plain := mark.Plain(v[column])
			if mark == 0 && (sheet.Separator != ',' || strings.Contains(plain, ",")) {
				return nil, fmt.Errorf("%s%q may have a decimal mark or a separator of thousands, and no other number tells which; "+
					"write it with no such separator, or with a fourth decimal", place, v[column])
			}
			v[column] = plain
		}
		entries = append(entries, entry{billing.Terms{
			Name: v[name], Filter: v[filter], Method: v[method], Source: v[source], Layer: v[layer], TimeZone: v[timeZone], StartDay: v[startDay],
			Commit: v[commit], Price: v[price], OveragePrice: v[overagePrice], Currency: v[currency],
		}, place})
	}
	return entries, nil
}

// decimalMark returns the mark that the file's numbers show, or 0 if they show none or both.
func decimalMark(sheet *netlist.Sheet) (found billing.Mark) {
	for _, row := range sheet.Rows {
		for _, text := range row.Values[commit:] {
			switch mark, _ := billing.MarkOf(text); {
			case found == 0:
				found = mark
			case mark != 0 && mark != found:
				return 0
			}
		}
	}
	return found
}
