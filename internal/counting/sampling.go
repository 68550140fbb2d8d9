package counting

import (
	"fmt"
	"strings"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Range is a range of time in a database.
type Range struct {
	Database string // with its dot; empty for the current one
	From, To string // SQL for Unix seconds
}

// hoursAround selects the hours that the range touches, and some more on each side.
func (r Range) hoursAround(more int) string {
	return fmt.Sprintf("time >= toDateTime(greatest(intDiv(%s, 3600) - %d, 0) * 3600, 'UTC') AND time < toDateTime(%s + %[2]d * 3600, 'UTC')", r.From, more, r.To)
}

// InterfaceKeys are the columns of a rollup that say how its traffic was sampled.
// The rollups that have projections have one by them.
const InterfaceKeys = "site, exporter, etype, in_if, out_if, direction, in_if_boundary, out_if_boundary, forwarding_status"

// Significant is how many records in a row are more than chance. Two samplers of
// the same packets take turns at random, so eight by one alone happen once in 256.
const Significant = 8

// byInterfaces sums a rollup by InterfaceKeys.
func byInterfaces(database string, t schemas.Table, where string) string {
	return fmt.Sprintf("SELECT time, toUInt32(%.0f) AS Width, %s, toInt64(sum(ip_bytes)) AS Bytes, toInt64(sum(flows)) AS Count\n"+
		"FROM %s WHERE %s GROUP BY time, %[2]s HAVING Bytes > 0", t.Bucket.Seconds(), InterfaceKeys, database+t.Name, where)
}

var hourly = schemas.Table{Name: "flows_1h", Bucket: time.Hour}

// slots selects, for each key and bucket of byInterfaces, the bytes in own and in
// other records. A pooled record is an own record of every other key in its pool.
func (s Side) slots(sums string) string {
	forwarded := "NOT (" + Dropped + ")"
	own := s.own + " AND " + forwarded
	entry := fmt.Sprintf("%s AND %s AND (%s != 0 OR %s)", forwarded, edge(s.Near), s.Near, s.own)
	var parts []string
	for _, p := range []struct {
		kind            any
		key, role, when string
	}{
		{s.either(SameInterface, SameRouter), s.linkKey(), "other", s.other},
		{SameInterface, key(SameInterface, s.Near), "own", fmt.Sprintf("%s AND %s != 0", s.own, s.Near)},
		{SameRouter, key(SameRouter, s.Far), "own", fmt.Sprintf("%s AND (%s != 0 OR %s = 0)", own, s.Far, s.Near)},
		{SameRouter, key(SameRouter, s.Near), "pooled", fmt.Sprintf("%s AND %s = 0 AND %s != 0", own, s.Far, s.Near)},
		{s.either(FromCore, MaybeFromCore), s.coreKey(), "other", fmt.Sprintf("%s AND (%s = 0 OR %s) AND %s", s.other, s.Near, internal(s.Near), edge(s.Far))},
		{FromCore, key(FromCore, 0), "pooled", fmt.Sprintf("%s AND (%s OR %s = 0)", entry, internal(s.Far), s.Far)},
		{MaybeFromCore, key(MaybeFromCore, 0), "pooled", entry + " AND " + internal(s.Far)},
	} {
		parts = append(parts, fmt.Sprintf("(%v, %s, '%s', %s)", p.kind, p.key, p.role, p.when))
	}
	keys := fmt.Sprintf(`SELECT Part.1 AS Kind, Part.2 AS Key, if(Kind <= %d, %s, Kind) AS Pool, toUInt32(time) AS Slot, Width,
  sumIf(Bytes, Part.3 = 'own') AS Direct, sumIf(Bytes, Part.3 = 'pooled') AS Pooled, sumIf(Bytes, Part.3 = 'other') AS Other,
  sumIf(Count, Part.3 = 'other') AS OtherRecords, sum(Count) AS Records
FROM %s
ARRAY JOIN arrayFilter(p -> p.4, [
  %s]) AS Part
GROUP BY Kind, Key, Pool, Slot, Width`, SameRouter, key("Part.1", 0), nested(sums), strings.Join(parts, ",\n  "))
	// Some own records of a router say little about all that leaves by one port, so there most must be matched.
	return fmt.Sprintf(`SELECT Kind, Key, Slot, Width, Other, OtherRecords, Records, Direct + sum(Pooled) OVER (PARTITION BY Pool, Slot, Width) - Pooled AS Own,
  Own > 0 AND (Kind != %d OR Own * 2 >= Other) AS Matched
FROM %s`, SameRouter, nested(keys))
}

// hours is slots for the hours in and next to a range. Covered says that the other records are duplicates.
func (s Side) hours(r Range) string {
	return fmt.Sprintf("SELECT *, Matched OR Own > 0 AND OtherRecords < %d AS Covered FROM %s",
		Significant, nested(s.slots(byInterfaces(r.Database, hourly, r.hoursAround(1)))))
}

// The most that is examined by the minute, so that a long range stays cheap.
const (
	maxChangedHours = 50
	maxChanges      = 20_000
)

// ChangesType is the type of Summary's Changes: bytes, hour, key and whether it is covered.
const ChangesType = "Array(Tuple(Int64, UInt32, UInt64, UInt8))"

// Summary selects one row about the other records in a range:
//
//   - Keys: the keys whose records count in most hours
//   - Counted, Duplicate: the kinds of which some records count, and of which some do not
//   - Exceptions: the hours in which a key's records are not as in most
//   - Changes: the hours in which a key's sampling may have changed, the busiest first
//
// Such an hour has records of both sorts, while one next to it lacks a sort, or
// has more bytes in other records than its own records can account for. A port
// with a few long flows has too few records in a part of an hour to rule out
// chance. Those of the hour next to it then do, if they are all of one sort.
func (s Side) Summary(r Range) string {
	changing := fmt.Sprintf(`SELECT *, sum(Covered) OVER Around AS CoveredHours, sum(Other > 0) OVER Around AS OtherHours,
  max(Records >= %[1]d AND (Own = 0 OR Other = 0)) OVER Around AS NextToOneSort, if(Slot + 3600 > toUInt32(now()), 2, 3) AS Hours,
  Own > 0 AND (Records >= %[1]d AND CoveredHours > 0 AND CoveredHours < Hours OR NextToOneSort AND Other * 100 >= Own
    OR OtherRecords >= %[1]d AND (OtherHours < Hours OR Kind = %[2]d AND Other > Own * (1 + 3 / sqrt(OtherRecords)))) AS Changing
FROM %[3]s
WINDOW Around AS (PARTITION BY Key ORDER BY Slot RANGE BETWEEN 3600 PRECEDING AND 3600 FOLLOWING)`, Significant, SameInterface, nested(s.hours(r)))
	keys := fmt.Sprintf(`WITH %s AS Id
SELECT Key, Kind, max(Covered) AS Ever, min(Covered) AS Throughout, avg(Covered) >= 0.5 AS Mostly,
  if(Mostly, groupArrayIf(Id, NOT Covered), groupArrayIf(Id, Covered)) AS Unusual, groupArrayIf((Other, Slot, Key, Covered), Changing) AS Changed
FROM %s
WHERE Other > 0 AND Slot + 3600 > %s AND Slot < %s GROUP BY Key, Kind`, shareID("Key", "Slot", 3600), nested(changing), r.From, r.To)
	return fmt.Sprintf(`WITH arrayReverseSort(groupArrayArray(Changed)) AS Busiest, arraySlice(arrayDistinct(arrayMap(c -> c.2, Busiest)), 1, %d) AS Examined
SELECT groupArrayIf(Key, NOT Mostly) AS Keys, groupUniqArrayIf(Kind, NOT Throughout) AS Counted, groupUniqArrayIf(Kind, Ever) AS Duplicate,
  groupArrayArray(Unusual) AS Exceptions, arrayFilter(c -> has(Examined, c.2), arraySlice(Busiest, 1, %d)) AS Changes
FROM %s`, maxChangedHours, maxChanges, nested(keys))
}

// sharesSQL finds the gaps in each key's own records: runs of buckets without
// any, which reach an end or are too long for chance. There the other records
// count. A bucket next to a gap was sampled for a part of its time. Its
// duplicates are as many, for each own byte, as in the bucket on its far side.
//
// Each step has its own SELECT, because ClickHouse plans an alias anew at each use.
const sharesSQL = `SELECT Key, Hour, Width, Covered,
  arrayMap((b, gap, gapBefore, gapAfter, before, after) -> (b.1, b.4, multiIf(gap, toFloat64(b.4), NOT (gapBefore OR gapAfter), 0.0,
      greatest(0, b.4 - b.3 * if(if(gapAfter, before.3, after.3) > 0, if(gapAfter, before.4 / before.3, after.4 / after.3), Kind = %[2]d)))),
    Buckets, Gaps, arrayShiftRight(Gaps, 1), arrayShiftLeft(Gaps, 1), arrayShiftRight(Buckets, 1), arrayShiftLeft(Buckets, 1)) AS Counts
FROM (SELECT *, length(Runs) AS Last, arrayFlatten(arrayMap((run, n) -> arrayWithConstant(length(run),
    NOT run[1].2 AND (n = 1 OR n = Last OR greatest(length(run), arraySum(b -> b.5, run)) >= %[1]d)), Runs, arrayEnumerate(Runs))) AS Gaps
FROM (SELECT *, arraySplit((b, step) -> step != 0, Buckets, arrayDifference(arrayMap(b -> toInt8(b.2), Buckets))) AS Runs
FROM (
  SELECT Key, Kind, Hour, Width, Covered, arraySort(groupArray((Slot, Matched, Own, Other, OtherRecords))) AS Buckets
  FROM (SELECT *, arrayJoin(arrayDistinct([toUInt32(intDiv(Slot - %[4]d, 3600) * 3600), toUInt32(intDiv(Slot + %[4]d, 3600) * 3600)])) AS Hour FROM %[3]s) AS Minutes
  JOIN (SELECT c.2 AS Hour, c.3 AS Key, c.4 AS Covered FROM (SELECT arrayJoin(%[5]s) AS c)) AS Changed USING (Key, Hour)
  GROUP BY Key, Kind, Hour, Width, Covered ORDER BY Width LIMIT 1 BY Key, Hour
)))`

// Shares examines Summary's Changes in the finest of some rollups that has them.
// It selects the arrays for Verdict.Refined, which hold the buckets of every
// size that differ from their hour's verdict, after a first element of zeros.
// Then come the hours that they lie in. Those are best read from the finest table,
// since one share for a whole hour is right only for the sum of a key's records.
func (s Side) Shares(database, changes string, rollups []schemas.Table) string {
	const margin = 600 // seconds read on each side of an hour
	where := fmt.Sprintf("time GLOBAL IN (SELECT toDateTime(arrayJoin(range(Changed - %d, Changed + %d, 60)), 'UTC') FROM (SELECT DISTINCT toInt64(arrayJoin(%s).2) AS Changed))",
		margin, 3600+margin, changes)
	var sources, sizes []string
	for _, t := range rollups {
		sources = append(sources, byInterfaces(database, t, where))
	}
	for _, t := range schemas.Rollups() {
		sizes = append(sizes, fmt.Sprintf("%.0f", t.Bucket.Seconds()))
	}
	counts := fmt.Sprintf(sharesSQL, Significant, SameInterface, nested(s.slots(strings.Join(sources, "\nUNION ALL\n"))), margin, changes)
	shares := fmt.Sprintf(`SELECT %s AS Id, Hour, sum(Counted.3) / sum(Counted.2) AS Share
FROM %s
ARRAY JOIN Counts AS Counted ARRAY JOIN range(Counted.1, Counted.1 + Width, 60) AS Minute ARRAY JOIN [%s] AS Size
WHERE Counted.2 > 0 AND Minute >= Hour AND Minute < Hour + 3600 GROUP BY Id, Hour, Covered HAVING Share != 1 - Covered`,
		shareID("Key", "Minute", "Size"), nested(counts), strings.Join(sizes, ", "))
	return "SELECT arrayPushFront(groupArray(Id), 0) AS Ids, arrayPushFront(groupArray(Share), 0) AS Shares, arraySort(groupUniqArray(Hour)) AS Hours FROM " + nested(shares)
}

// Ports selects a row for each interface that a range's flows name: its site,
// exporter and index, whether it is internal, whether its boundary is unknown,
// whether it is sampled at ingress and at egress, whether those records name the
// opposite interface, how many records name it, and the last hour in which one does.
//
// Sampling is as in the last hour that has enough records to tell, if there is one.
// With fine, it is as in the last such ten minutes, which takes longer to read.
func Ports(r Range, fine bool) string {
	sums, slot := byInterfaces(r.Database, hourly, r.hoursAround(0)), 3600
	if fine {
		sums, slot = byInterfaces(r.Database, schemas.Rollups()[0], between(r.From+" - 59", r.To)), 600
	}
	hours := fmt.Sprintf(`SELECT site, exporter, Port.1 AS Index, intDiv(toUInt32(time), %d) * %[1]d AS Slot, max(Port.2) AS Boundary, sum(Count) AS Records,
  max(Port.3) AS Ingress, max(Port.4) AS Egress, max(Port.3 AND out_if != 0) AS NamesOutput, max(Port.4 AND in_if != 0) AS NamesInput
FROM %s
ARRAY JOIN [(in_if, toString(in_if_boundary), %s, 0), (out_if, toString(out_if_boundary), 0, %s)] AS Port
GROUP BY site, exporter, Index, Slot`, slot, nested(sums), In.own, Out.own)
	return fmt.Sprintf(`WITH if(Records >= %d, Slot, 0) AS Telling
SELECT toString(site), toString(exporter), Index, toBool(argMax(Boundary, Slot) = 'internal'), toBool(min(Boundary) = ''),
  toBool(argMax(Ingress, (Telling, Ingress))), toBool(argMax(Egress, (Telling, Egress))), toBool(max(NamesOutput)), toBool(max(NamesInput)),
  sum(Records), toInt64(intDiv(max(Slot), 3600) * 3600)
FROM %s
GROUP BY site, exporter, Index ORDER BY sum(Records) DESC, site, exporter, Index`, Significant, nested(hours))
}
