package status

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/weirflow/weir/schemas"
)

// Naming says how many of the interfaces in an exporter's recent flows lack
// a name or a boundary.
type Naming struct {
	Interfaces        int    `json:"interfaces"`
	Unnamed           int    `json:"unnamed"`
	Unclassified      int    `json:"unclassified"`
	FirstUnnamed      uint32 `json:"first_unnamed,omitzero"`      // an ifIndex
	FirstUnclassified string `json:"first_unclassified,omitzero"` // a name
	Description       string `json:"description,omitzero"`        // of FirstUnclassified
}

// SetupSteps is the number of steps from an empty Weir to one where all is named.
const SetupSteps = 5

// Step is what a deployment still lacks, and how to supply it.
type Step struct {
	Number       int // from 1 to SetupSteps, or 0 if nothing is left to do
	What, Advice string
}

// NextStep returns the first step of the setup that is not done. These are no
// problems, since a user may well do without names or routes.
func (o *Overview) NextStep() Step {
	sending := slices.DeleteFunc(slices.Clone(o.Exporters), func(e Exporter) bool { return e.Imported || e.Flows == 0 })
	if len(sending) == 0 {
		return o.whyNoFlows()
	}
	for _, check := range []func(*Exporter) Step{needsRate, needsNames, needsClasses, o.needsRoutes} {
		var lacking []Step
		for i := range sending {
			if step := check(&sending[i]); step.Number != 0 {
				lacking = append(lacking, step)
			}
		}
		if others := len(lacking) - 1; others > 0 {
			lacking[0].What += fmt.Sprintf(" This step is also left for %s.", english.Plural(others, "other exporter", ""))
		}
		if len(lacking) > 0 {
			return lacking[0]
		}
	}
	interfaces := 0
	for _, e := range sending {
		interfaces += e.Naming.Interfaces
	}
	return Step{What: fmt.Sprintf("All is named and classified: %s and %s.",
		english.Plural(len(sending), "exporter", ""), english.Plural(interfaces, "interface", ""))}
}

func (o *Overview) whyNoFlows() Step {
	switch {
	case slices.ContainsFunc(o.Exporters, func(e Exporter) bool { return !e.Imported && e.Datagrams > 0 }):
		return Step{1, "Datagrams arrive, but have held no flow yet.",
			"Wait for the router's templates and its active timeout. If a problem is listed above, follow its advice."}
	case slices.ContainsFunc(o.Drops, func(d Drop) bool { return d.Reason == "not_allowed" && d.Count > 0 }):
		return Step{1, "No flows arrive, and Weir has refused a sender that is not in collect.allow.",
			"The log names it. If it is your router, add it there and restart Weir."}
	case slices.ContainsFunc(o.Partitions, func(p Partition) bool { return p.Lag > 0 }):
		return Step{1, "Datagrams have arrived, and wait for a worker.", "Run `weir status` again in a few seconds."}
	}
	return Step{1, "No flows have arrived since Weir started.",
		"Send NetFlow, IPFIX or sFlow to collect.flow_listen, by default UDP port 2055, 4739 or 6343, and open that port in the firewall. See docs/guide/routers.md."}
}

func (e *Exporter) label() string { return cmp.Or(e.Name, e.Addr.String()) }

func needsRate(e *Exporter) Step {
	if e.SamplingSource != schemas.SamplingUnknown.String() {
		return Step{}
	}
	return Step{2, e.label() + " gives no sampling rate.",
		"Have it export its sampler options, or give the rate in enrich.sampling. If it does not sample, set default: 1 there."}
}

func needsNames(e *Exporter) Step {
	const advice = "Let Weir poll it, with enrich.snmp.targets or enrich.gnmi.targets, or write the names in enrich.exporters."
	switch n := e.Naming; {
	case n.Unnamed > 0:
		return Step{3, fmt.Sprintf("%s has no name for %d of its %s, such as ifIndex %d.",
			e.label(), n.Unnamed, english.Plural(n.Interfaces, "interface", ""), n.FirstUnnamed), advice}
	case e.Name == "":
		return Step{3, e.label() + " has no name.", advice}
	}
	return Step{}
}

func needsClasses(e *Exporter) Step {
	n := e.Naming
	if n.Unclassified == 0 {
		return Step{}
	}
	described := "which has no description"
	if n.Description != "" {
		described = fmt.Sprintf("whose description is %q", n.Description)
	}
	return Step{4, fmt.Sprintf("%s has no boundary for %d of its %s, such as %s, %s.",
		e.label(), n.Unclassified, english.Plural(n.Interfaces, "interface", ""), n.FirstUnclassified, described),
		"Add a rule that matches it to enrich.classifiers, or change the description. `weir init -` prints rules to start from."}
}

// needsRoutes passes a switch with no session of its own, whose flows use other routers' routes.
func (o *Overview) needsRoutes(e *Exporter) Step {
	if slices.ContainsFunc(o.Routers, func(r Router) bool { return r.Routes > 0 }) {
		return Step{}
	}
	return Step{5, fmt.Sprintf("Weir has no routes, so the flows of %s have no AS paths or communities.", e.label()),
		"Send BMP to collect.bmp_listen, by default TCP port 10179, or set collect.bgp_listen for plain BGP. See docs/guide/routers.md."}
}
