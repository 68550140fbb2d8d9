package query

import (
	"context"
	"fmt"
	"slices"
)

// trunks has the hours with traffic, by direction, of the ports whose sightings overlap.
type trunks struct {
	hours     map[uint64][2][]int64 // by a sighting's hash of all columns
	sightings map[portHour]int      // how many have traffic then
}

type portHour struct {
	port      portID
	direction int
	start     int64
}

// overlapping returns the hashes of the ports that have two sightings at once for long enough.
func (m *matcher) overlapping() (ports []string) {
	for _, own := range m.ofPort {
		var until int64
		for _, i := range slices.SortedFunc(slices.Values(own), func(a, b int) int { return int(m.all[a].From - m.all[b].From) }) {
			s := m.all[i]
			if min(s.To, until)-s.From > (trunkHours-1)*hour {
				ports = append(ports, fmt.Sprint(s.hashes[0]))
				break
			}
			until = max(until, s.To)
		}
	}
	return ports
}

func (m *matcher) readTrunks(ctx context.Context) (trunks, error) {
	ts := trunks{map[uint64][2][]int64{}, map[portHour]int{}}
	if !m.ofPorts {
		return ts, nil
	}
	ports := m.overlapping()
	if len(ports) == 0 {
		return ts, nil
	}
	ids := map[uint64]portID{}
	for _, s := range m.all {
		ids[s.hashes[1]] = s.portID
	}
	t := Traffic{By: m.by, Count: All, read: trunkPeriod(m.span)}
	for d, side := range []Traffic{t, t.reverse(builtIn)} {
		used := fmt.Sprintf("SELECT %s AS Labels, toInt64(intDiv(Time, %d) * %[2]d) AS Hour FROM %s\nWHERE toUInt64(%s) IN %s GROUP BY ALL HAVING sum(Amount) != 0",
			hashKeys(len(m.by)), hour, nested(m.source(side, hour)), hashPort("Key2", "Key3"), m.params.List("UInt64", ports))
		var labels uint64
		var hours []int64
		err := m.lookUp(ctx, "SELECT Labels, groupArray(Hour) FROM "+nested(used)+" GROUP BY Labels", func() {
			both := ts.hours[labels]
			both[d] = slices.Clone(hours)
			ts.hours[labels] = both
			for _, start := range hours {
				ts.sightings[portHour{ids[labels], d, start}]++
			}
		}, &labels, &hours)
		if err != nil {
			return ts, err
		}
	}
	return ts, nil
}

// split names the account's links of which the sightings that it matched are only a part.
func (ts trunks) split(d *draft, all []sighting, matched []int) (names []string) {
	own, around := map[portHour]int{}, trunkPeriod(Period(d.read))
	for _, i := range matched {
		s := all[i]
		for direction, hours := range ts.hours[s.hashes[1]] {
			for _, start := range hours {
				own[portHour{s.portID, direction, start}]++
			}
		}
	}
	mixed := map[portHour][]int64{}
	for at, n := range own {
		if n < ts.sightings[at] && at.start >= around.From && at.start < around.To {
			side := portHour{port: at.port, direction: at.direction}
			mixed[side] = append(mixed[side], at.start)
		}
	}
	for _, l := range d.links {
		if isTrunk(mixed[portHour{port: l.portID}]) || isTrunk(mixed[portHour{port: l.portID, direction: 1}]) {
			names = append(names, l.String())
		}
	}
	return distinct(names)
}
