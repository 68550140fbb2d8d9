// Package counters turns interfaces' running totals, and the receipts of datagrams,
// into rows of five minutes. It does no I/O, and its rows depend only on its input.
package counters

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/weirflow/weir/schemas"
)

// SampleSeconds is the time that a row covers.
const SampleSeconds = 300

// Sample is what an interface counted in the five minutes from Time.
type Sample struct {
	Time        int64
	Seconds     uint16 // how many of them the counts cover
	First, Last uint16 // when that cover starts and ends, from Time
	In, Out     schemas.Counts
}

// Series follows one interface, as one source reads it. The zero Series has had no reading.
type Series struct {
	Latest schemas.CounterReading // that it has accepted

	open Sample // the latest with any cover
	// doubted is a reading that did not follow from Latest. The next shows whether
	// the counters were cleared, or the agent gave one wrong answer.
	doubted schemas.CounterValues
}

// Add takes a reading, and calls changed with each sample that it adds to. It passes over
// one that it has had. It returns why the time since the last is unknown, if it is.
func (s *Series) Add(source schemas.CounterSource, r *schemas.CounterReading, changed func(Sample)) Gap {
	now, last := second(r.Time), second(max(s.Latest.Time, s.doubted.Time))
	switch {
	case s.Latest.Time == 0 || now < last-SampleSeconds:
		// The log is read again from before the open sample began, or an earlier capture is imported.
		*s = Series{Latest: *r}
		return ""
	case now <= last:
		return ""
	}
	from := s.Latest
	in, out, gap := difference(source, &from, r)
	var reported Gap
	if s.doubted.Time != 0 && gap != "" && gap != Renumbered {
		from.CounterValues, reported = s.doubted, Implausible
		in, out, gap = difference(source, &from, r)
	}
	switch s.doubted = (schemas.CounterValues{}); gap {
	case "":
		s.spread(second(from.Time), now, in, out, changed)
		s.Latest = *r
		return reported
	case Implausible:
		s.doubted = r.CounterValues
		return reported
	case Renumbered:
		s.open = Sample{}
	}
	s.Latest = *r
	return gap
}

// spread shares counts out evenly over the seconds [from, to). The shares add up exactly.
func (s *Series) spread(from, to int64, in, out schemas.Counts, changed func(Sample)) {
	for at := from; at < to; {
		start := at - at%SampleSeconds
		end := min(start+SampleSeconds, to)
		if s.open.Time != start || s.open.Seconds == 0 {
			s.open = Sample{Time: start, First: uint16(at - start)}
		}
		share := func(n uint64) uint64 { return part(n, end-from, to-from) - part(n, at-from, to-from) }
		add := func(sum *schemas.Counts, c schemas.Counts) {
			*sum = schemas.Counts{
				Octets: sum.Octets + share(c.Octets), Packets: sum.Packets + share(c.Packets),
				Discards: sum.Discards + share(c.Discards), Errors: sum.Errors + share(c.Errors),
			}
		}
		add(&s.open.In, in)
		add(&s.open.Out, out)
		s.open.Seconds, s.open.Last = s.open.Seconds+uint16(end-at), uint16(end-start)
		changed(s.open)
		at = end
	}
}

func part(n uint64, some, all int64) uint64 {
	high, low := bits.Mul64(n, uint64(some))
	quotient, _ := bits.Div64(high, low, uint64(all))
	return quotient
}

// A stored Series is, in big-endian: version(1) storedSeries name.
const seriesVersion = 1

type storedSeries struct {
	Latest, Doubted schemas.CounterValues
	Open            Sample
}

// Time is that of the last reading that it has had.
func (s *Series) Time() schemas.Timestamp { return max(s.Latest.Time, s.doubted.Time) }

// MarshalBinary returns all that later samples depend on.
func (s *Series) MarshalBinary() ([]byte, error) {
	b, err := binary.Append([]byte{seriesVersion}, binary.BigEndian, storedSeries{s.Latest.CounterValues, s.doubted, s.open})
	return append(b, s.Latest.Name...), err
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (s *Series) UnmarshalBinary(b []byte) error {
	if len(b) == 0 || b[0] != seriesVersion {
		return fmt.Errorf("a stored reading is not of format version %d", seriesVersion)
	}
	var stored storedSeries
	n, err := binary.Decode(b[1:], binary.BigEndian, &stored)
	if err == nil {
		*s = Series{schemas.CounterReading{CounterValues: stored.Latest, Name: string(b[1+n:])}, stored.Open, stored.Doubted}
	}
	return err
}
