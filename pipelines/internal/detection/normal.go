package detection

const (
	normalPerSecond = 300 // samples, of all targets together
	normalPerHost   = 4   // in an epoch of the screen, before they thin out
	normalEnough    = 16  // samples, to describe a target by its own traffic
	normalSeconds   = 60  // of watching, after which a target with no sample is known to be quiet
)

// normalLog is a sample of all protected traffic over the last minutes, from which
// a target's normal traffic is taken once it is attacked.
type normalLog struct {
	since   int64 // the second from which it has been offered flows
	samples []sample
	next    int
	chance  float64 // that keeps to normalPerSecond
	offered float64 // in this second
}

// offer takes a host's n-th flow of an epoch. Busy hosts leave room for quiet ones.
func (l *normalLog) offer(rec *record, n uint16, random float64) {
	chance := min(normalPerHost/float64(n), 1)
	l.offered += chance
	if chance *= l.chance; random > chance {
		return
	}
	s := rec.sample()
	s.packets /= float32(chance)
	if len(l.samples) < cap(l.samples) {
		l.samples = append(l.samples, s)
		return
	}
	l.samples[l.next], l.next = s, (l.next+1)%len(l.samples)
}

func (l *normalLog) nextSecond() { l.chance, l.offered = min(normalPerSecond/max(l.offered, 1), 1), 0 }

// before returns a target's samples from before a second. With too few, those of
// its block stand in, if that has more.
func (l *normalLog) before(t *target, second int64) []sample {
	var own, near []sample
	block := widen(t.prefix, min(t.prefix.Bits(), blockBits(t.prefix.Addr())))
	for i := range l.samples {
		switch s := &l.samples[i]; {
		case s.outbound != t.outbound || int64(s.start) >= second:
		case t.contains(s.addr()):
			own = append(own, *s)
		case len(own) < normalEnough && block.Contains(s.addr()):
			moved := *s
			moved.local = t.prefix.Addr().As16()
			near = append(near, moved)
		}
	}
	if len(own) < normalEnough && len(near) > len(own) {
		return append(own, near...)
	}
	return own
}
