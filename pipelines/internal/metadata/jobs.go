package metadata

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/gnmi"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
	"github.com/weirflow/weir/pipelines/internal/metadata/snmp"
	"github.com/weirflow/weir/schemas"
)

func (p *poller) deviceJobs(c *config.Enrich) []*job {
	var jobs []*job
	for id, activity := range p.active(max(c.SNMP.Interval, c.GNMI.Interval)) {
		for _, j := range []*job{p.service.snmpJob(c, id), gnmiJob(c, id)} {
			if j != nil {
				j.wanted, j.failure.Subject = activity.lastUnlisted, ExporterSubject(id)
				jobs = append(jobs, j)
			}
		}
	}
	return jobs
}

func (m *Service) snmpJob(c *config.Enrich, id schemas.ExporterID) *job {
	targets := config.Covering(c.SNMP.Targets, id.Site, id.Addr)
	if len(targets) == 0 || !slices.Contains(c.MetadataOrder, kindSNMP) {
		return nil
	}
	return &job{
		key: deviceKey(kindSNMP, id), settings: targets[0], interval: c.SNMP.Interval,
		fetch: func(ctx context.Context) (any, error) {
			return snmp.Ask(ctx, &m.communities, id, targets[0], c.SNMP.Timeout, snmp.Poll)
		},
		failure: status.Problem{
			What: "SNMP is failing: ",
			Advice: "Check enrich.snmp.targets and the router's access list; a wrong community also gets no answer. " +
				"Flows are stored meanwhile, with the names last learned.",
		},
	}
}

func gnmiJob(c *config.Enrich, id schemas.ExporterID) *job {
	targets := config.Covering(c.GNMI.Targets, id.Site, id.Addr)
	if len(targets) == 0 || !slices.Contains(c.MetadataOrder, kindGNMI) {
		return nil
	}
	return &job{
		key: deviceKey(kindGNMI, id), settings: [2]any{targets[0], c.GNMI.Models}, interval: c.GNMI.Interval,
		fetch: func(ctx context.Context) (any, error) {
			ctx, cancel := context.WithTimeout(ctx, c.GNMI.Timeout)
			defer cancel()
			return gnmi.Poll(ctx, id.Addr, targets[0], c.GNMI.Models...)
		},
		failure: status.Problem{
			What: "gNMI is failing: ",
			Advice: "Check the port, credentials, model and certificate in enrich.gnmi.targets; a factory certificate needs its entry in fingerprints. " +
				"Flows are stored meanwhile, with the names last learned.",
		},
	}
}

func listJobs(c *config.Enrich) []*job {
	var jobs []*job
	for _, source := range c.Networks.Sources {
		jobs = append(jobs, sourceJob(kindList, "networks", source, func(ctx context.Context) (any, error) {
			entries, err := netlist.Fetch(ctx, source, netlist.Networks)
			return toRows(entries), err
		}))
	}
	for _, source := range c.Inventory.Sources {
		jobs = append(jobs, sourceJob(kindInventory, "inventory", source, func(ctx context.Context) (any, error) {
			return netlist.Fetch(ctx, source, netlist.Inventory)
		}))
	}
	return jobs
}

func sourceJob(kind, section string, source config.HTTPSource, fetch func(context.Context) (any, error)) *job {
	subject := section
	if u, err := url.Parse(source.URL); err == nil {
		subject += " at " + u.Host + u.Path
	}
	return &job{
		key: sourceKey(kind, source.URL), settings: source, interval: cmp.Or(source.Interval, listInterval), fetch: fetch,
		failure: status.Problem{
			Subject: subject,
			What:    "The source is failing, so its last good data stays: ",
			Advice:  "Check the server, and its entry in enrich." + section + ".sources.",
		},
	}
}
