package detection

const (
	screenEpoch = 2 // seconds, after which a cell starts from zero
	// baseBar is the traffic in an epoch that makes a target worth tracking, in
	// seconds at its threshold. That much of an attack goes uncounted.
	baseBar       = 0.2
	screenSamples = 4   // at least, to reach the bar
	maxPromotions = 500 // in a second, before the bar rises
)

// screen finds the targets that are worth tracking, in fixed memory. Targets that
// share a cell only get tracked sooner. Under a flood on very many, the bar rises
// until few pass, and those are the largest.
type screen struct {
	cells      []cell
	bar        float64
	promotions int // in this second
}

type cell struct {
	load    float32
	epoch   uint32
	flows   uint16 // in the epoch
	tracked uint16 // how many of the cell's targets are
}

func (s *screen) cell(key uint64, now int64) *cell {
	c := &s.cells[key&uint64(len(s.cells)-1)]
	if epoch := uint32(now / screenEpoch); c.epoch != epoch {
		c.load, c.flows, c.epoch = 0, 0, epoch
	}
	c.flows = max(c.flows, c.flows+1) // it stops at its highest
	return c
}

// passes adds a flow's load to a cell, and reports whether that has reached the bar.
func (s *screen) passes(c *cell, load float64, r *record) bool {
	if r.sampling > 1 {
		load = min(load, float64(r.flow.Packets)*baseBar/(screenSamples-0.5))
	}
	if c.load += float32(load); float64(c.load) < s.bar {
		return false
	}
	if s.promotions++; s.promotions%maxPromotions == 0 {
		s.bar *= 2
	}
	c.load = 0
	return true
}

func (s *screen) nextSecond() {
	if s.promotions < maxPromotions/4 {
		s.bar = max(s.bar*0.7, baseBar)
	}
	s.promotions = 0
}
