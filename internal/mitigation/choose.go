package mitigation

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/weirflow/weir/internal/attack"
)

const (
	// maxVectors bounds the matches of a rule that Choose makes.
	maxVectors = 3
	// enoughShare is the share of an attack that needs no further vector.
	enoughShare = 0.9
	// keptShare is the share of a vector that a match must keep, however it is narrowed.
	keptShare = 0.8
	// minorShare is the share of an attack below which a vector is taken for the target's own traffic.
	minorShare = 0.1
	// largePacket is the size from which a length tells amplified answers from ordinary ones.
	largePacket = 256
)

// Choose returns the narrowest matches that cover most of some samples, or none if
// there are no samples. Each is base, which names the target, with more conditions.
//
// There is one for each vector: a protocol, or its later fragments. One match for
// both DNS answers and their fragments would have to drop all of UDP.
//
// Of the addresses at the other end, only the first knownBits are relied on.
func Choose(base Match, samples []attack.Sample, knownBits int) (matches []Match) {
	type vector struct {
		proto     uint8
		fragments bool
	}
	vectorOf := func(s *attack.Sample) vector { return vector{s.Proto, laterFragment(s)} }
	total, covered := weight(samples), 0.0
	for _, v := range rank(samples, vectorOf) {
		if len(matches) == maxVectors || covered >= enoughShare*total || v.weight < minorShare*total {
			break
		}
		m := base
		m.Proto, m.Fragments = v.value.proto, v.value.fragments
		matches = append(matches, narrow(m, where(samples, func(s *attack.Sample) bool { return vectorOf(s) == v.value }), knownBits))
		covered += v.weight
	}
	if covered < total/2 || slices.ContainsFunc(matches, func(m Match) bool { return m.Total() }) { // it has no pattern
		return []Match{base}
	}
	return matches
}

// narrow adds each condition that leaves enough of a vector, the most specific first.
func narrow(m Match, samples []attack.Sample, knownBits int) Match {
	need := keptShare * weight(samples)
	try := func(change func(*Match)) bool {
		next := m
		change(&next)
		left := next.Select(samples)
		if weight(left) < need {
			return false
		}
		m, samples = next, left
		return true
	}
	if hasPorts(m.Proto) && !m.Fragments {
		try(func(m *Match) {
			m.SrcPorts = common(samples, need, MaxPorts, func(s *attack.Sample) uint16 { return s.SrcPort })
		})
		try(func(m *Match) {
			m.DstPorts = common(samples, need, MaxPorts, func(s *attack.Sample) uint16 { return s.DstPort })
		})
	}
	if m.Proto == TCP && !m.Fragments {
		const significant = FIN | SYN | RST | ACK
		// A flow's flags are those of all its packets. No one packet has those of a whole connection.
		if flags := common(samples, need, 1, func(s *attack.Sample) uint16 { return uint16(s.TCPFlags & significant) }); len(flags) == 1 &&
			flags[0] != 0 && (flags[0]&SYN == 0 || flags[0]&(FIN|RST) == 0) {
			try(func(m *Match) { m.FlagsSet, m.FlagsClear = uint8(flags[0]), significant&^uint8(flags[0]) })
		}
	}
	far, setFar := func(s *attack.Sample) netip.Addr { return s.Src }, func(m *Match, p netip.Prefix) { m.Source = p }
	if m.Source.IsValid() {
		far, setFar = func(s *attack.Sample) netip.Addr { return s.Dst }, func(m *Match, p netip.Prefix) { m.Destination = p }
	}
	lengths := []int{32, 24, 16}
	if m.Is6() {
		lengths = []int{128, 64, 48, 32}
	}
	for _, bits := range lengths {
		top := rank(samples, func(s *attack.Sample) netip.Prefix { return netip.PrefixFrom(far(s), bits).Masked() })[0]
		if bits <= knownBits && top.repeated(samples) && try(func(m *Match) { setFar(m, top.value) }) {
			break
		}
	}
	if m.Proto != TCP && !m.Fragments {
		// A flow's size is a mean, so the bound leaves room for its shorter packets.
		large := where(samples, func(s *attack.Sample) bool { return s.Size >= largePacket })
		if weight(large) >= need {
			try(func(m *Match) {
				m.MinSize = slices.MinFunc(large, func(a, b attack.Sample) int { return cmp.Compare(a.Size, b.Size) }).Size / 2
			})
		}
	}
	return m
}

// common returns the fewest values that have the weight needed, and any others that
// are more than minor. It returns none if that takes too many.
func common(samples []attack.Sample, need float64, most int, valueOf func(*attack.Sample) uint16) (values []uint16) {
	total := weight(samples)
	for _, v := range rank(samples, valueOf) {
		if v.repeated(samples) && len(values) < most && (need > 0 || v.weight > minorShare*total) {
			values, need = append(values, v.value), need-v.weight
		}
	}
	if slices.Sort(values); need > 0 {
		return nil
	}
	return values
}

type tally[T comparable] struct {
	value        T
	weight       float64
	count, first int
}

// repeated reports whether a value is more than chance. One light sample may be random.
func (t *tally[T]) repeated(samples []attack.Sample) bool {
	return t.count > 1 || t.weight > weight(samples)/4
}

// rank sums the samples by a value, the heaviest first.
func rank[T comparable](samples []attack.Sample, valueOf func(*attack.Sample) T) []*tally[T] {
	byValue := map[T]*tally[T]{}
	for i := range samples {
		value := valueOf(&samples[i])
		if byValue[value] == nil {
			byValue[value] = &tally[T]{value: value, first: i}
		}
		byValue[value].weight += samples[i].Share
		byValue[value].count++
	}
	return slices.SortedFunc(maps.Values(byValue), func(a, b *tally[T]) int {
		return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.first, b.first))
	})
}

func where(samples []attack.Sample, keep func(*attack.Sample) bool) []attack.Sample {
	return slices.DeleteFunc(slices.Clone(samples), func(s attack.Sample) bool { return !keep(&s) })
}

func weight(samples []attack.Sample) (sum float64) {
	for i := range samples {
		sum += samples[i].Share
	}
	return sum
}

// Cover returns the share of the samples that any of the matches selects, and the other samples.
func Cover(matches []Match, samples []attack.Sample) (share float64, missed []attack.Sample) {
	missed = where(samples, func(s *attack.Sample) bool {
		return !slices.ContainsFunc(matches, func(m Match) bool { return m.Has(s) })
	})
	if total := weight(samples); total > 0 {
		share = 1 - weight(missed)/total
	}
	return share, missed
}
