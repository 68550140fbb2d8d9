package query

import (
	"context"
	"fmt"
)

// duplication says in which ways a period's traffic may have been seen twice.
type duplication struct {
	bothDirections bool // there are records of ingress and of egress sampling
	period         Period
}

// edge names the interface and the sampling direction at which a way of counting looks.
func (c Count) edge() (column, direction, other string) {
	if c == Leaving {
		return "out_if", "egress", "ingress"
	}
	return "in_if", "ingress", "egress"
}

// prepareCountOnce reads what countOnce needs to know of a period, and notes where that cannot be exact.
func (j *job) prepareCountOnce(ctx context.Context, p Period, count Count) error {
	if count == All {
		return nil
	}
	side, _, _ := count.edge()
	j.seen.period = Period{floor(p.From, hour), p.To}
	var unsure bool
	err := j.lookUp(ctx, fmt.Sprintf("SELECT toBool(max(Boundary = '') AND min(exporter) != max(exporter)), "+
		"toBool(max(direction = 'ingress') AND max(direction = 'egress')) "+
		"FROM (SELECT %s_boundary AS Boundary, exporter, direction FROM flows_1h WHERE %s GROUP BY ALL)", side, j.during(j.seen.period)),
		func() {}, &unsure, &j.seen.bothDirections)
	if unsure {
		j.note("Some interfaces have no boundary, so traffic that crosses two routers may be counted twice. " +
			"Mark the links between your routers as internal, with an interface classifier.")
	}
	return err
}

// countOnce leaves out the further sightings of traffic: those on links between
// our own routers, and a router's second record of a packet that it sampled
// both coming and going. An interface with no boundary counts as an edge, so
// that no traffic is hidden.
func (j *job) countOnce(t Traffic) string {
	if t.Count == All {
		return ""
	}
	side, direction, other := t.Count.edge()
	where := " AND " + side + "_boundary != 'internal'"
	if j.seen.bothDirections {
		// Hour by hour, because an interface's sampling can be set up anew within a range.
		const thatHour = "intDiv(toUnixTimestamp(time), 3600)"
		read := j.seen.period
		read.To += longestFlow // for the flows that are spread into it
		where += fmt.Sprintf("\n  AND NOT (direction = '%s' AND (%s) IN (SELECT %[2]s FROM flows_1h WHERE %s AND direction = '%s'))",
			other, thatHour+", site, exporter, "+side, j.during(read), direction)
	}
	return where
}
