package metadata

import (
	"context"
	"time"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/gnmi"
	"github.com/weirflow/weir/pipelines/internal/metadata/snmp"
	"github.com/weirflow/weir/schemas"
)

// CounterPoll is a way to read an exporter's counters.
type CounterPoll struct {
	Source   schemas.CounterSource
	Interval time.Duration
	Read     func(context.Context) ([]schemas.CounterReading, error) // may return some readings with an error
}

// CounterPolls lists those that the settings give for an exporter.
func (m *Service) CounterPolls(c *config.Enrich, id schemas.ExporterID) (polls []CounterPoll) {
	if targets := config.Covering(c.SNMP.Targets, id.Site, id.Addr); len(targets) > 0 && c.SNMP.CounterInterval > 0 {
		polls = append(polls, CounterPoll{schemas.CountersSNMP, c.SNMP.CounterInterval, func(ctx context.Context) ([]schemas.CounterReading, error) {
			return snmp.Ask(ctx, &m.communities, id, targets[0], c.SNMP.Timeout, snmp.Counters)
		}})
	}
	if targets := config.Covering(c.GNMI.Targets, id.Site, id.Addr); len(targets) > 0 && c.GNMI.CounterInterval > 0 {
		polls = append(polls, CounterPoll{schemas.CountersGNMI, c.GNMI.CounterInterval, func(ctx context.Context) ([]schemas.CounterReading, error) {
			ctx, cancel := context.WithTimeout(ctx, c.GNMI.Timeout)
			defer cancel()
			return gnmi.Counters(ctx, id.Addr, targets[0], c.GNMI.Models...)
		}})
	}
	return polls
}

// NewQuietEnricher is like NewEnricher, but starts no poll. It is for describing the
// interfaces of counter readings, which may carry no flows.
func (m *Service) NewQuietEnricher() *enrich.Enricher {
	return enrich.NewEnricher(quietSource{source{m}})
}

type quietSource struct{ source }

func (quietSource) Seen(schemas.ExporterID, bool) {}
