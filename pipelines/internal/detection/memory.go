package detection

import (
	"cmp"
	"net/netip"
	"slices"
)

// Memory is what an Engine has learned, as it is stored in JSON.
type Memory struct {
	Baselines []namedBaseline `json:"baselines"`
	// Exporters are those whose first traffic has been learned.
	Exporters []knownExporter `json:"exporters"`
	// Covered is what was protected. The first traffic of anything else has yet to be learned.
	Covered *coverage `json:"covered,omitempty"`
}

type namedBaseline struct {
	targetName
	baseline
}

type knownExporter struct {
	Site string     `json:"site"`
	Addr netip.Addr `json:"addr"`
}

// Memory returns what another Engine needs to go on where this one is.
func (e *Engine) Memory() (m Memory) {
	if m.Covered = new(e.earlier); e.now-e.replanned > span || e.replanned == 0 {
		*m.Covered = e.plan.coverage()
	}
	for name, b := range e.baselines {
		m.Baselines = append(m.Baselines, namedBaseline{name, b})
	}
	slices.SortFunc(m.Baselines, func(a, b namedBaseline) int { return cmp.Compare(a.Name, b.Name) })
	for id, x := range e.exporters {
		if e.now-x.firstSeen > span {
			m.Exporters = append(m.Exporters, knownExporter{id.Site, id.Addr})
		}
	}
	return m
}

// Recall takes another Engine's Memory, before the first flow.
func (e *Engine) Recall(m Memory) {
	if m.Covered != nil {
		e.earlier, e.replanned = *m.Covered, e.now
	}
	for _, b := range m.Baselines[:min(len(m.Baselines), maxBaselines)] {
		e.baselines[b.targetName] = b.baseline
	}
	for _, known := range m.Exporters {
		if x := e.exporterOf(known.Site, known.Addr); x != nil {
			x.firstSeen = -startSeconds
		}
	}
}
