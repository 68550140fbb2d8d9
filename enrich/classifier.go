package enrich

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/weirflow/weir/enrich/internal/rule"
	"github.com/weirflow/weir/schemas"
)

// ExporterRule classifies the exporters for which When holds. When is a
// condition in expr, and the other fields may quote its captures, as $1.
type ExporterRule struct {
	When, Group, Role, Region, Tenant string
	Reject                            bool // has Enricher.Reject take their flows out
}

// InterfaceRule is like ExporterRule, for interfaces. Its Name and Description
// replace those that the interface has.
type InterfaceRule struct {
	When, Boundary, Connectivity, Provider string
	Name, Description                      string
	Reject                                 bool
}

type compiledRule struct {
	*rule.Rule
	reject bool
}

// Classifier fills the classes that an exporter or interface lacks, each from
// the first rule that holds and sets it. It is safe for concurrent use.
type Classifier struct {
	exporters, interfaces []compiledRule
	rejects, usesVLAN     bool // true of some rule
	failure               atomic.Pointer[error]
}

// NewClassifier compiles rules. Its error joins one for each bad rule, which
// starts with the place, such as "interfaces[2].when".
func NewClassifier(exporters []ExporterRule, interfaces []InterfaceRule) (*Classifier, error) {
	c := &Classifier{}
	var errs []error
	forExporters, forInterfaces := rule.Compiler{}, rule.Compiler{Example: rule.Subject{Interface: &rule.Interface{}}}
	for i, r := range exporters {
		compiled, err := forExporters.Compile(r.When,
			rule.Value{Key: "group", Template: r.Group}, rule.Value{Key: "role", Template: r.Role},
			rule.Value{Key: "region", Template: r.Region}, rule.Value{Key: "tenant", Template: r.Tenant})
		c.rejects = c.rejects || r.Reject
		if c.exporters = append(c.exporters, compiledRule{compiled, r.Reject}); err != nil {
			errs = append(errs, fmt.Errorf("exporters[%d].%w", i, err))
		}
	}
	for i, r := range interfaces {
		compiled, err := forInterfaces.Compile(r.When,
			rule.Value{Key: "boundary", Template: r.Boundary}, rule.Value{Key: "connectivity", Template: r.Connectivity},
			rule.Value{Key: "provider", Template: r.Provider}, rule.Value{Key: "name", Template: r.Name},
			rule.Value{Key: "description", Template: r.Description})
		c.rejects, c.usesVLAN = c.rejects || r.Reject, c.usesVLAN || err == nil && compiled.UsesVLAN()
		if err == nil && r.Boundary != "" && !strings.Contains(r.Boundary, "$") && boundary(r.Boundary) == "" {
			err = fmt.Errorf("boundary: %q is not external or internal", r.Boundary)
		}
		if c.interfaces = append(c.interfaces, compiledRule{compiled, r.Reject}); err != nil {
			errs = append(errs, fmt.Errorf("interfaces[%d].%w", i, err))
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return c, nil
}

// Err returns the latest failure of a rule as it ran. Such a rule does not hold.
func (c *Classifier) Err() error {
	if err := c.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// boundary returns a boundary in lower case, or nothing if the text is none.
func boundary(text string) string {
	if text = strings.ToLower(text); text == "external" || text == "internal" {
		return text
	}
	return ""
}

func exporterSubject(id schemas.ExporterID, info *schemas.ExporterInfo) rule.Subject {
	return rule.Subject{Exporter: rule.Exporter{
		Address: id.Addr.String(), Site: id.Site,
		Name: info.Name, Group: info.Group, Role: info.Role, Region: info.Region, Tenant: info.Tenant,
	}}
}

func (c *Classifier) classifyExporter(id schemas.ExporterID, info *schemas.ExporterInfo) (rejected bool) {
	if c == nil {
		return false
	}
	for i, r := range c.exporters {
		holds, err := r.Apply(exporterSubject(id, info), &info.Group, &info.Role, &info.Region, &info.Tenant)
		if err != nil {
			c.failure.Store(new(fmt.Errorf("exporters[%d] on %v: %w", i, id.Addr, err)))
		}
		rejected = rejected || holds && r.reject
	}
	return rejected
}

func (c *Classifier) classifyInterface(id schemas.ExporterID, info *schemas.ExporterInfo, p interfaceKey, in *schemas.Interface) (rejected bool) {
	if c == nil {
		return false
	}
	var name, description string
	subject := exporterSubject(id, info)
	for i, r := range c.interfaces {
		subject.Interface = &rule.Interface{
			Index: int(p.index()), VLAN: int(p.vlan()), Name: in.Name, Description: in.Description, Speed: int(in.Speed),
			Boundary: in.Boundary, Connectivity: in.Connectivity, Provider: in.Provider,
		}
		holds, err := r.Apply(subject, &in.Boundary, &in.Connectivity, &in.Provider, &name, &description)
		if err != nil {
			c.failure.Store(new(fmt.Errorf("interfaces[%d] on interface %d of %v: %w", i, p.index(), id.Addr, err)))
		}
		in.Boundary, in.Name, in.Description = boundary(in.Boundary), cmp.Or(name, in.Name), cmp.Or(description, in.Description)
		rejected = rejected || holds && r.reject
	}
	return rejected
}
