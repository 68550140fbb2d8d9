package flow

import (
	"cmp"
	"time"

	"github.com/weirflow/weir/schemas"
)

// The time elements.
const (
	ieEndUptime, ieStartUptime         = 21, 22
	ieStartSeconds, ieEndSeconds       = 150, 151
	ieStartMillis, ieEndMillis         = 152, 153
	ieStartMicros, ieEndMicros         = 154, 155
	ieStartNanos, ieEndNanos           = 156, 157
	ieStartDelta, ieEndDelta           = 158, 159
	ieDurationMillis, ieDurationMicros = 161, 162
	ieEventSeconds, ieEventMillis      = 322, 323
	ieEventMicros, ieEventNanos        = 324, 325
)

var (
	startElements = []uint16{ieStartNanos, ieStartMicros, ieStartMillis, ieStartDelta, ieStartSeconds, ieStartUptime}
	endElements   = []uint16{
		ieEndNanos, ieEndMicros, ieEndMillis, ieEndDelta, ieEndSeconds, ieEndUptime,
		ieEventNanos, ieEventMicros, ieEventMillis, ieEventSeconds,
	}
)

const (
	maxDuration = 7 * 24 * time.Hour

	// An uptime that puts a flow's end further from its export is not believed.
	maxExportDelay = time.Hour
	maxExportLead  = time.Minute

	ntpToUnix = 2_208_988_800  // seconds from 1900 to 1970
	maxMillis = 1 << 32 * 1000 // the year 2106, where 32-bit seconds end too
)

func unixSeconds(s uint32) schemas.Timestamp { return schemas.Timestamp(s) * 1e9 }

// shifted moves a time of the exporter's clock as far as an import moved the
// receive time. Zero stays unknown.
func (m *message) shifted(t schemas.Timestamp) schemas.Timestamp {
	if t == 0 {
		return 0
	}
	return t.Add(m.shift)
}

// times returns a record's start and end, by the exporter's clock. A record
// that has neither gets the receive time.
func (r *recordReader) times(w window, startSlot, endSlot slot) (start, end schemas.Timestamp) {
	s, element := &r.l.slots, &r.t.element
	first, last := w.uint(s[startSlot]), w.uint(s[endSlot])
	if element[startSlot] == ieStartUptime && element[endSlot] == ieEndUptime {
		return bounded(r.m.fromUptime(r.uptime(w, last), uint32(first), uint32(last)))
	}
	start, end = r.moment(w, element[startSlot], first), r.moment(w, element[endSlot], last)
	if start == 0 || end == 0 {
		duration := time.Duration(uint32(w.uint(s[sDuration]))) * time.Microsecond
		if element[sDuration] == ieDurationMillis {
			duration *= 1000
		}
		if start != 0 {
			end = start.Add(duration)
		} else {
			end = cmp.Or(end, r.m.time)
			start = end.Add(-duration)
		}
	}
	return bounded(start, end)
}

// moment converts the value of a time element. It returns 0 for none.
func (r *recordReader) moment(w window, element uint16, v uint64) schemas.Timestamp {
	switch element {
	case ieStartMillis, ieEndMillis, ieEventMillis:
		if v < maxMillis {
			return r.m.shifted(schemas.Timestamp(v) * 1e6)
		}
	case ieStartSeconds, ieEndSeconds, ieEventSeconds:
		return r.m.shifted(unixSeconds(uint32(v)))
	case ieStartMicros, ieEndMicros, ieEventMicros, ieStartNanos, ieEndNanos, ieEventNanos:
		if v != 0 { // NTP's form. The subtraction wraps, which carries it past 2036.
			return r.m.shifted(unixSeconds(uint32(v>>32)-ntpToUnix) + schemas.Timestamp((v&(1<<32-1)*1e9+1<<31)>>32))
		}
	case ieStartDelta, ieEndDelta:
		return r.m.exported.Add(-time.Duration(uint32(v)) * time.Microsecond)
	case ieStartUptime, ieEndUptime:
		_, at := r.m.fromUptime(r.uptime(w, v), uint32(v), uint32(v))
		return at
	}
	return 0
}

// uptime returns the exporter's uptime at export. IPFIX's header lacks it, so
// it follows from the boot time, in the record or in options. Without that,
// the flow is taken to have ended at export.
func (r *recordReader) uptime(w window, flowEnd uint64) uint32 {
	m := r.m
	if m.kind != schemas.IPFIX {
		return m.uptime
	}
	if !r.hasBoot {
		r.bootTime, r.hasBoot = m.sender.bootTimes[m.domain].get(m.port), true
	}
	if boot := cmp.Or(w.uint(r.l.slots[sBootTime]), r.bootTime); boot != 0 {
		return uint32(uint64(m.exported.Add(-m.shift)/1e6) - boot)
	}
	return uint32(flowEnd)
}

// fromUptime converts uptimes in milliseconds. They wrap every 49.7 days, so
// only their signed 32-bit differences mean anything.
func (m *message) fromUptime(now, first, last uint32) (start, end schemas.Timestamp) {
	age := time.Duration(int32(now-last)) * time.Millisecond
	if age > maxExportDelay || age < -maxExportLead {
		age = 0
	}
	end = cmp.Or(m.exported, m.time).Add(-age)
	return end.Add(-time.Duration(int32(last-first)) * time.Millisecond), end
}

// bounded gives no duration to a flow whose own cannot be right.
func bounded(start, end schemas.Timestamp) (_, _ schemas.Timestamp) {
	end = max(end, 0)
	if start > end || start < 0 || end.Sub(start) > maxDuration {
		return end, end
	}
	return start, end
}
