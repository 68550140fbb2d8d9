package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// Classifiers can give each VLAN of a port its own labels. A filter on those then takes only a part
// of the port, and its counters hold the rest too. This file tells such a trunk from a port that changed hands.

// trunkHours is for how many hours in a row a port must carry a filter's traffic beside other traffic in one
// direction. A change of labels mixes them for one hour, and one that is soon undone for two.
const trunkHours = 3

// isTrunk takes the starts of the hours that are mixed so.
func isTrunk(mixed []int64) bool {
	slices.Sort(mixed)
	for i := trunkHours - 1; i < len(mixed); i++ {
		if mixed[i]-mixed[i-trunkHours+1] == (trunkHours-1)*hour {
			return true
		}
	}
	return false
}

// trunkPeriod is the hours that tell whether a port is a trunk in a period.
func trunkPeriod(p Period) Period {
	return Period{max(floor(p.From, hour)-trunkHours*hour, 0), ceil(p.To, hour)}
}

// splitsTrunk reports whether t's filter takes only a part of any of some links, in a direction.
func (j *job) splitsTrunk(ctx context.Context, t Traffic, d int, ids []InterfaceID) (found bool, err error) {
	if !slices.ContainsFunc(t.Filter.Columns(), func(name string) bool { return strings.HasPrefix(name, linkColumns[d]+"_") }) {
		return false, nil
	}
	parts := fmt.Sprintf("SELECT site, exporter, %s AS if_index, time, %s AS Selected FROM flows_1h WHERE %s%s\nGROUP BY ALL HAVING sum(ip_bytes) != 0",
		linkColumns[d], j.selects(t.Filter), j.during(trunkPeriod(t.Period)), j.ofInterfaces(ids))
	mixed := "SELECT site, exporter, if_index, time FROM " + nested(parts) + " GROUP BY ALL HAVING count() > 1"
	var hours []int64
	err = j.lookUp(ctx, "SELECT groupArray(toInt64(time)) FROM "+nested(mixed)+" GROUP BY site, exporter, if_index", func() { found = found || isTrunk(hours) }, &hours)
	return found, err
}
