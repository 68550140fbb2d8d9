package flow

import (
	"errors"
	"fmt"
	"time"

	"github.com/weirflow/weir/schemas"
)

// What no link could carry. Sums of counters have 64 bits, so one record beyond
// these would spoil every total that it is part of.
const (
	maxLinkBytes    = 10e12 / 8 // in a second
	minFrameBytes   = 64
	maxFrameBytes   = 1 << 20 // of a sampled packet, which a host's offloading can make large
	maxSamplingRate = 1 << 24 // the highest that routers can be set to

	// A record's times may be missing or wrong, so they count only within these.
	minCountedTime = 5 * time.Minute
	maxCountedTime = time.Hour

	// Many records within those limits could still wrap a sum. So an exporter's
	// large ones must together fit ten such links, over maxCountedTime.
	largeRecordBytes = 1e10
	maxExporterBytes = 10 * maxLinkBytes // in a second
)

// implausible returns why no link could have carried a flow, or nil.
func implausible(f *schemas.Flow) error {
	configured := f.SamplingSource == schemas.SamplingOverride || f.SamplingSource == schemas.SamplingDefault
	limit := maxLinkBytes * uint64(min(max(f.FlowEnd.Sub(f.FlowStart), minCountedTime), maxCountedTime)/time.Second)
	switch rate := uint64(f.SamplingRate); {
	case rate > maxSamplingRate && !configured:
		return errRate(f.SamplingRate)
	case f.Type == schemas.SFlow5 && f.Bytes > maxFrameBytes:
		return fmt.Errorf("a sampled frame has %d bytes", f.Bytes)
	case f.Bytes > limit/rate, f.Packets > limit/minFrameBytes/rate:
		return fmt.Errorf("%d bytes in %d packets, sampled 1 in %d, are more than 10 Tbit/s", f.Bytes, f.Packets, rate)
	}
	return nil
}

var errVolume = errors.New("its exporter's large records add up to more than 100 Tbit/s")

// addVolume adds a large flow to its exporter's leaky bucket, and fails if that is full.
func (e *exporter) addVolume(f *schemas.Flow, now schemas.Timestamp) error {
	bytes := max(f.Bytes, f.Packets*minFrameBytes) * uint64(f.SamplingRate)
	if bytes < largeRecordBytes || e.imported && now < e.seen { // history is imported in any order
		return nil
	}
	until := max(e.busyUntil, now).Add(time.Duration(bytes / (maxExporterBytes / uint64(time.Second))))
	if until.Sub(now) > maxCountedTime {
		return errVolume
	}
	e.busyUntil = until
	return nil
}

func errRate(rate uint32) error {
	return fmt.Errorf("the sampling rate %d is above %d", rate, maxSamplingRate)
}

// finish completes dst's last flow, or takes it off again if it is implausible.
func (d *Decoder) finish(dst []schemas.Flow, m *message) []schemas.Flow {
	f, e := &dst[len(dst)-1], m.owner
	e.describe(f)
	size, rate := f.Bytes|f.Packets*minFrameBytes, uint64(f.SamplingRate)
	if f.Bytes|f.Packets|rate > maxFrameBytes || size*rate >= largeRecordBytes { // anything less is within every limit
		err := implausible(f)
		if err == nil {
			err = e.addVolume(f, m.time)
		}
		if err != nil {
			d.dropImplausible(m, fmt.Errorf("the record from %v to %v: %w", f.SrcAddr, f.DstAddr, err))
			return dst[:len(dst)-1]
		}
	}
	m.sender.productive, e.productive = true, true
	e.stats.Flows++
	e.stats.SamplingRate, e.stats.SamplingSource = f.SamplingRate, f.SamplingSource
	return dst
}

func (d *Decoder) dropImplausible(m *message, err error) {
	m.owner.stats.Implausible++
	d.problem(m.owner, ReasonImplausible, fmt.Errorf("%s: %w", m.kind, err))
}
