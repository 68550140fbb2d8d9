package counting

import (
	"fmt"

	"github.com/weirflow/weir/internal/spread"
)

// Buckets selects the buckets of a rollup in which each exporter has traffic, for Runs.
func Buckets(table string, seconds int64, where string) string {
	return fmt.Sprintf("SELECT exporter, toInt64(time) AS Slot, toInt64(%d) AS Width, toInt64(sum(flows)) AS Count FROM %s\n"+
		"WHERE %s GROUP BY exporter, time HAVING toInt64(sum(ip_bytes)) > 0", seconds, table, where)
}

// Runs selects the times in which each exporter was heard: exporter, Since,
// Until, and Pause, the longest silence that is usual for it.
//
// Empty buckets between two that have traffic are idle time, unless they last an
// hour or are unlikely for that exporter. Pauses is the chance that an empty
// bucket follows a full one. An exporter that pauses often is taken to be heard
// for whole five minutes, and one with hardly any records for whole hours.
func Runs(buckets string) string {
	return fmt.Sprintf(`SELECT exporter, intDiv(Run[1].1, Unit) * Unit AS Since, intDiv(Run[-1].1 + Run[-1].2 + Unit - 1, Unit) * Unit AS Until, Pause, Unit
FROM (SELECT exporter, arraySplit((s, outage) -> outage, Slots, Outages) AS Runs,
  arrayMax(arrayMap((silence, outage) -> if(outage, 0, silence), Silences, Outages)) AS Pause,
  multiIf(greatest(Records, Filled) < %[1]d, 3600, Pause > 0 AND Pauses > 0.1, 300, 1) AS Unit
FROM (SELECT *, arrayCount(s -> s > 0, Silences) / Filled AS Pauses,
  arrayMap((silence, s) -> silence > 0 AND (silence >= 3600 OR pow(Pauses, silence / s.2) < 0.001
    OR Pauses <= 0.1 AND silence / s.2 * Records / Filled >= %[1]d), Silences, Slots) AS Outages
FROM (
  SELECT exporter, arraySort(groupArray((Slot, Width))) AS Slots, count() AS Filled, sum(Count) AS Records,
    arrayMap((s, before) -> if(before.2 = 0, 0, s.1 - before.1 - before.2), Slots, arrayShiftRight(Slots, 1)) AS Silences
  FROM %[2]s
  GROUP BY exporter
))) ARRAY JOIN Runs AS Run`, Significant, nested(buckets))
}

// Delay selects how many seconds before now the traffic is still incomplete,
// because routers report a long flow only when its active timeout ends. It is
// the duration that 95% of an exporter's bytes stay within, for the slowest of
// the exporters that have at least a share of the traffic, counted back from the
// newest flow. It reads some of the last five minutes' flows.
func Delay(database, now string, minShare float64) string {
	return fmt.Sprintf(`SELECT toInt64(if(max(Lasts) > 1, max(Lasts) + greatest(%[3]s - toInt64(assumeNotNull((SELECT max(time) FROM %[2]sflows WHERE %[5]s))), 0), 0)) AS Delay FROM (
  SELECT quantileExactWeighted(0.95)(intDiv(Received - Began + 999, 1000), Bytes) AS Lasts, sum(Bytes) / sum(sum(Bytes)) OVER () AS Share
  FROM (SELECT exporter, ip_bytes * sampling_rate AS Bytes, %[1]s FROM %[2]sflows WHERE %[5]s LIMIT 200000)
  GROUP BY exporter
) WHERE Share >= %[4]v`, spread.Aliases, database, now, minShare, fmt.Sprintf("time >= toDateTime64(%s - 300, 3, 'UTC')", now))
}
