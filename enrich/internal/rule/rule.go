// Package rule compiles and runs a classifier's rules: a condition in expr, and
// values that may quote what its regular expressions captured.
package rule

import (
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"

	"github.com/weirflow/weir/internal/textparse"
)

// Exporter is what a condition sees as exporter.
type Exporter struct {
	Address string `expr:"address"`
	Site    string `expr:"site"`
	Name    string `expr:"name"`
	Group   string `expr:"group"`
	Role    string `expr:"role"`
	Region  string `expr:"region"`
	Tenant  string `expr:"tenant"`
}

// Interface is what a condition sees as interface.
type Interface struct {
	Index        int    `expr:"index"`
	VLAN         int    `expr:"vlan"`
	Name         string `expr:"name"`
	Description  string `expr:"description"`
	Speed        int    `expr:"speed"`
	Boundary     string `expr:"boundary"`
	Connectivity string `expr:"connectivity"`
	Provider     string `expr:"provider"`
}

// Subject is what a rule is run on. Rules for exporters have no Interface.
type Subject struct {
	Exporter  Exporter
	Interface *Interface
}

func (s Subject) variables(capture func(text string, pattern int) bool) map[string]any {
	variables := map[string]any{"exporter": s.Exporter, "inSubnet": inSubnet, captureFunc: capture}
	if s.Interface != nil {
		variables["interface"] = *s.Interface
	}
	return variables
}

func inSubnet(address, subnet string) (bool, error) {
	prefix, err := textparse.Prefix(subnet)
	addr, _ := netip.ParseAddr(address)
	return prefix.Contains(addr), err
}

// Value is one of the things that a rule sets.
type Value struct{ Key, Template string }

// Rule is a compiled rule. It is safe for concurrent use.
type Rule struct {
	condition *vm.Program // nil always holds
	patterns  []*regexp.Regexp
	values    []Value
	usesVLAN  bool
}

// UsesVLAN reports whether the rule's condition or values name the interface's VLAN.
func (r *Rule) UsesVLAN() bool { return r.usesVLAN }

// Compiler makes rules for subjects like its example. It compiles a condition
// once, however many rules repeat it.
type Compiler struct {
	Example    Subject
	conditions map[string]func() (*Rule, error)
}

// Compile makes a rule. An error starts with the key at fault: "when", or that of a value.
func (c *Compiler) Compile(when string, values ...Value) (*Rule, error) {
	if c.conditions == nil {
		c.conditions = map[string]func() (*Rule, error){}
	}
	if c.conditions[when] == nil {
		c.conditions[when] = sync.OnceValues(func() (*Rule, error) { return compileCondition(c.Example, when) })
	}
	shared, err := c.conditions[when]()
	if err != nil {
		return nil, fmt.Errorf("when: %w", err)
	}
	r := &Rule{shared.condition, shared.patterns, values, shared.usesVLAN}
	for _, v := range values {
		if err := r.checkTemplate(v.Template, c.Example); err != nil {
			return nil, fmt.Errorf("%s: %w", v.Key, err)
		}
	}
	return r, nil
}

func compileCondition(example Subject, when string) (*Rule, error) {
	r := &Rule{}
	if strings.TrimSpace(when) == "" {
		return r, nil
	}
	patcher, env := &patcher{rule: r}, expr.Env(example.variables(nil))
	// expr does not check the arguments of a call that a patch has made, so it first gets the condition as written.
	_, err := expr.Compile(when, env, expr.AsBool())
	if err == nil {
		r.condition, err = expr.Compile(when, env, expr.AsBool(), expr.Patch(patcher))
	}
	if patcher.err != nil {
		err = patcher.err.Bind(file.NewSource(when))
	}
	if err != nil {
		return nil, explain(err)
	}
	return r, nil
}

// explain rewords expr's errors that speak of Go, or that hide a common mistake.
func explain(err error) error {
	e, ok := errors.AsType[*file.Error](err)
	if !ok {
		return fmt.Errorf("it must be true or false: %w", err)
	}
	e.Message = strings.NewReplacer("type rule.Exporter", "exporter", "type rule.Interface", "interface").Replace(e.Message)
	if strings.Contains(e.Message, "invalid char escape") {
		e.Message += "; put a regular expression between backquotes, or double its backslashes"
	}
	return e
}

// captureFunc stands in for the matches operator, which keeps no captures. A
// condition cannot write the name.
const captureFunc = "matches "

// patcher checks a condition's constants, and makes its matches capture.
type patcher struct {
	rule *Rule
	err  *file.Error
}

func (p *patcher) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		source, constant := n.Right.(*ast.StringNode)
		if n.Operator != "matches" || !constant {
			return
		}
		pattern, err := regexp.Compile(source.Value)
		if p.fail(source, err) {
			return
		}
		ast.Patch(node, &ast.CallNode{
			Callee:    &ast.IdentifierNode{Value: captureFunc},
			Arguments: []ast.Node{n.Left, &ast.IntegerNode{Value: len(p.rule.patterns)}},
		})
		p.rule.patterns = append(p.rule.patterns, pattern)
	case *ast.MemberNode:
		if name, constant := n.Property.(*ast.StringNode); constant && name.Value == "vlan" {
			p.rule.usesVLAN = true
		}
	case *ast.CallNode:
		if callee, ok := n.Callee.(*ast.IdentifierNode); ok && callee.Value == "inSubnet" && len(n.Arguments) == 2 {
			if subnet, constant := n.Arguments[1].(*ast.StringNode); constant {
				_, err := textparse.Prefix(subnet.Value)
				p.fail(subnet, err)
			}
		}
	}
}

func (p *patcher) fail(at ast.Node, err error) bool {
	if err != nil && p.err == nil {
		p.err = &file.Error{Location: at.Location(), Message: err.Error()}
	}
	return err != nil
}

// Apply runs the rule, and reports whether it holds. If so, it fills those targets
// that are empty. They go with the rule's values, in order.
func (r *Rule) Apply(subject Subject, targets ...*string) (holds bool, _ error) {
	captures := map[string]string{}
	capture := func(text string, index int) bool {
		pattern := r.patterns[index]
		groups := pattern.FindStringSubmatch(text)
		for i, group := range groups {
			captures[strconv.Itoa(i)], captures[pattern.SubexpNames()[i]] = group, group
		}
		return groups != nil
	}
	if r.condition != nil {
		result, err := expr.Run(r.condition, subject.variables(capture))
		if e, ok := errors.AsType[*file.Error](err); ok {
			return false, errors.New(e.Message) // on one line, for the status
		}
		if holds, _ := result.(bool); !holds {
			return false, err
		}
	}
	for i, target := range targets {
		if *target == "" {
			*target = expand(r.values[i].Template, captures, subject)
		}
	}
	return true, nil
}
