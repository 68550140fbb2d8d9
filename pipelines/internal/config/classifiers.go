package config

import (
	"errors"
	"fmt"

	"github.com/weirflow/weir/enrich"
)

const (
	maxRules      = 10_000
	maxConditions = 1 << 20 // bytes, in all rules together
)

// Classifiers derive groups and classes from names and descriptions.
type Classifiers struct {
	Exporters  []ExporterRule  `koanf:"exporters" doc:"Rules for exporters. Each value comes from the first matching rule that sets it."`
	Interfaces []InterfaceRule `koanf:"interfaces" doc:"Rules for interfaces. Each value comes from the first matching rule that sets it."`
}

// ExporterRule classifies the exporters for which its condition holds.
type ExporterRule struct {
	When   string `koanf:"when" doc:"A condition on exporter, in the expr language. Empty always matches. The values below may use its captures, such as $1."`
	Group  string `koanf:"group" doc:"The value of exporter_group."`
	Role   string `koanf:"role" doc:"The value of exporter_role."`
	Region string `koanf:"region" doc:"The value of exporter_region."`
	Tenant string `koanf:"tenant" doc:"The value of exporter_tenant."`
	Reject bool   `koanf:"reject" doc:"Store none of its flows."`
}

// InterfaceRule classifies the interfaces for which its condition holds.
type InterfaceRule struct {
	When         string `koanf:"when" doc:"A condition on interface and exporter, in the expr language. Empty always matches. The values below may use its captures, such as $1."`
	Boundary     string `koanf:"boundary" doc:"external for a link to another network, or internal for a link between two of your exporters."`
	Connectivity string `koanf:"connectivity" doc:"The kind of link, such as transit, pni or ix."`
	Provider     string `koanf:"provider" doc:"Who is at the other end."`
	Name         string `koanf:"name" doc:"A name in place of the one that the interface has."`
	Description  string `koanf:"description" doc:"A description in place of the one that it has."`
	Reject       bool   `koanf:"reject" doc:"Store no flow that enters or leaves by it."`
}

// Compile makes the rules ready to run.
func (c *Classifiers) Compile() (*enrich.Classifier, error) {
	var exporters []enrich.ExporterRule
	for _, r := range c.Exporters {
		exporters = append(exporters, enrich.ExporterRule(r))
	}
	var interfaces []enrich.InterfaceRule
	for _, r := range c.Interfaces {
		interfaces = append(interfaces, enrich.InterfaceRule(r))
	}
	classifier, err := enrich.NewClassifier(exporters, interfaces)
	errs := flatten(err)
	for i, err := range errs {
		errs[i] = fmt.Errorf("enrich.classifiers.%w", err)
	}
	return classifier, errors.Join(errs...)
}

func (c *Classifiers) validate() error {
	size := 0
	for _, r := range c.Exporters {
		size += len(r.When)
	}
	for _, r := range c.Interfaces {
		size += len(r.When)
	}
	if len(c.Exporters)+len(c.Interfaces) > maxRules || size > maxConditions {
		return require(false, "enrich.classifiers", "more than the limit of %d rules, or of %v in their conditions; one rule with captures can stand for many",
			maxRules, Size(maxConditions))
	}
	_, err := c.Compile()
	return err
}
