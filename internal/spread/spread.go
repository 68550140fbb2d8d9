// Package spread shares a flow's counters out over the time that it was carried.
// Workers, the rollups' views and the queries on single flows use the same
// arithmetic, so that their figures can be added up.
//
// A flow ends when it was received, so a router's wrong clock moves nothing. All
// times are Unix milliseconds.
package spread

import (
	"fmt"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Counters names the columns that a rollup sums.
var Counters = []string{"bytes", "ip_bytes", "frame_bytes", "packets", "flows"}

// Longest is the most time that a flow is spread over.
const Longest = time.Hour

// Duration is how long a flow is spread over, given the start and end that its exporter reported.
func Duration(start, end int64) int64 {
	if start == 0 {
		return 0
	}
	return min(max(end-start, 0), Longest.Milliseconds())
}

// Carried is how much of a total was carried before a time that is past began. It
// rounds as Share does.
func Carried(total uint64, began, received, before int64) uint64 {
	if before >= received {
		return total
	}
	progress := float64(before-began) / float64(received-began)
	return uint64(float64(float64(total)*progress) + 0.5) // the conversion keeps the two steps from being fused
}

// piecesPerRow is how many pieces a batch may make for each row that it may have.
const piecesPerRow = 2

// Weight is how many of a batch's rows some flows stand for. A flow is cut into
// a piece for each minute, and all of a batch's pieces are in memory at once.
func Weight(flows []schemas.Flow) int {
	const millisecond = int64(time.Millisecond)
	var total int64
	for i := range flows {
		total += Duration(int64(flows[i].FlowStart)/millisecond, int64(flows[i].FlowEnd)/millisecond)
	}
	return max(len(flows), (len(flows)+int(total/time.Minute.Milliseconds()))/piecesPerRow)
}

var duration = fmt.Sprintf("if(toUnixTimestamp64Milli(flow_start) = 0, 0, "+
	"least(greatest(toUnixTimestamp64Milli(flow_end) - toUnixTimestamp64Milli(flow_start), 0), %d))", Longest.Milliseconds())

// Began is the SQL for when a row of the flows table began to be carried.
var Began = "toUnixTimestamp64Milli(time) - " + duration

// Aliases names what Progress needs of a row of the flows table.
var Aliases = "toUnixTimestamp64Milli(time) AS Received, " + Began + " AS Began"

// Progress is the SQL for the fraction of a flow that was carried before a time.
func Progress(at string) string {
	return fmt.Sprintf("least(greatest((%s - Began) / greatest(Received - Began, 1), 0), 1)", at)
}

// Share is the SQL for the part of a total that lies between two values of
// Progress. Each end is rounded by itself, so neighbouring shares add up exactly.
func Share(total, since, until string) string {
	const carried = "if(%[2]s = 1, %[1]s, toUInt64(%[1]s * %[2]s + 0.5))"
	return "toUInt64(" + fmt.Sprintf(carried, total, until) + " - " + fmt.Sprintf(carried, total, since) + ")"
}
