package processor

import (
	"slices"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// rateLimits returns nil if no exporter has one.
func rateLimits(c *config.Enrich) func(schemas.ExporterID) uint32 {
	entries := slices.DeleteFunc(slices.Clone(c.Sampling), func(s config.Sampling) bool { return s.RateLimit == 0 })
	if len(entries) == 0 {
		return nil
	}
	return func(id schemas.ExporterID) uint32 {
		if found := config.Covering(entries, id.Site, id.Addr); len(found) > 0 {
			return found[0].RateLimit
		}
		return 0
	}
}

// resample applies the rate limits to the pending flows of the last datagram, which
// begin at first. It comes before anything that needs metadata, so that records which
// are skipped can move the limits on just as they did when they were stored.
func (p *Processor) resample(first int) {
	if !p.limiter.On() {
		return
	}
	kept, outcome := p.limiter.Apply(p.pending[first:])
	if p.pending = p.pending[:first+len(kept)]; outcome.Removed > 0 && !p.skipping {
		p.metrics.resampled.Add(outcome.Removed)
	}
	if r := p.receipt; r != nil {
		r.Resampled, r.Threshold = outcome.Removed, outcome.Threshold
	}
}
