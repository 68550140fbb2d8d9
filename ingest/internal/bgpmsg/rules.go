package bgpmsg

import (
	"errors"
	"fmt"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

const (
	wellKnown          = bgp.BGP_ATTR_FLAG_TRANSITIVE
	nonTransitive      = bgp.BGP_ATTR_FLAG_OPTIONAL
	optionalTransitive = bgp.BGP_ATTR_FLAG_OPTIONAL | bgp.BGP_ATTR_FLAG_TRANSITIVE

	attrTrafficEngineering = 24  // RFC 5543
	attrOnlyToCustomer     = 35  // RFC 9234
	attrSet                = 128 // RFC 6368
)

// rule says what an attribute must look like.
type rule struct {
	name     string
	flags    bgp.BGPAttrFlag
	size     int  // of the value, or of each item of a list; 0 for any
	list     bool // of one item or more
	kept     bool // Weir cannot keep the route without it
	internal bool // discarded if an external peer sends it
}

// rules lists the attributes whose faults withdraw the routes (RFC 7606, section
// 7; RFC 8092; RFC 9234). A fault in any other, such as AGGREGATOR or AS4_PATH,
// discards only that attribute.
var rules = [256]rule{
	bgp.BGP_ATTR_TYPE_ORIGIN:                   {name: "ORIGIN", flags: wellKnown, size: 1, kept: true},
	bgp.BGP_ATTR_TYPE_AS_PATH:                  {name: "AS_PATH", flags: wellKnown},
	bgp.BGP_ATTR_TYPE_NEXT_HOP:                 {name: "NEXT_HOP", flags: wellKnown, size: 4},
	bgp.BGP_ATTR_TYPE_MULTI_EXIT_DISC:          {name: "MULTI_EXIT_DISC", flags: nonTransitive, size: 4, kept: true},
	bgp.BGP_ATTR_TYPE_LOCAL_PREF:               {name: "LOCAL_PREF", flags: wellKnown, size: 4, kept: true, internal: true},
	bgp.BGP_ATTR_TYPE_COMMUNITIES:              {name: "COMMUNITIES", flags: optionalTransitive, size: 4, list: true, kept: true},
	bgp.BGP_ATTR_TYPE_ORIGINATOR_ID:            {name: "ORIGINATOR_ID", flags: nonTransitive, size: 4, internal: true},
	bgp.BGP_ATTR_TYPE_CLUSTER_LIST:             {name: "CLUSTER_LIST", flags: nonTransitive, size: 4, list: true, internal: true},
	bgp.BGP_ATTR_TYPE_MP_REACH_NLRI:            {name: "MP_REACH_NLRI", flags: nonTransitive},
	bgp.BGP_ATTR_TYPE_MP_UNREACH_NLRI:          {name: "MP_UNREACH_NLRI", flags: nonTransitive},
	bgp.BGP_ATTR_TYPE_EXTENDED_COMMUNITIES:     {name: "EXTENDED_COMMUNITIES", flags: optionalTransitive, size: 8, list: true},
	attrTrafficEngineering:                     {name: "TRAFFIC_ENGINEERING", flags: nonTransitive},
	bgp.BGP_ATTR_TYPE_IP6_EXTENDED_COMMUNITIES: {name: "IPV6_EXTENDED_COMMUNITIES", flags: optionalTransitive, size: 20, list: true},
	bgp.BGP_ATTR_TYPE_LARGE_COMMUNITY:          {name: "LARGE_COMMUNITY", flags: optionalTransitive, size: 12, list: true, kept: true},
	attrOnlyToCustomer:                         {name: "ONLY_TO_CUSTOMER", flags: optionalTransitive, size: 4},
	attrSet:                                    {name: "ATTR_SET", flags: optionalTransitive},
}

// check returns an attribute's fault. For a route that the router has installed,
// the only fault is a value that Weir needs and cannot read.
func check(kind bgp.BGPAttrType, flags bgp.BGPAttrFlag, value []byte, installed bool) error {
	r := &rules[kind]
	if r.name == "" || installed && !r.kept {
		return nil
	}
	flags &= optionalTransitive
	// BIRD sets these two itself on import, and reports them with no flags.
	unset := flags == 0 && (kind == bgp.BGP_ATTR_TYPE_NEXT_HOP || kind == bgp.BGP_ATTR_TYPE_LOCAL_PREF)
	switch n := len(value); {
	case flags != r.flags && !installed && !unset:
		return fmt.Errorf("%s has the flags %#02x, not %#02x", r.name, uint8(flags), uint8(r.flags))
	case r.list && (n%r.size != 0 || n == 0 && !installed), !r.list && r.size != 0 && n != r.size:
		return fmt.Errorf("%s has %d bytes", r.name, n)
	case kind == bgp.BGP_ATTR_TYPE_ORIGIN && value[0] > bgp.BGP_ORIGIN_ATTR_TYPE_INCOMPLETE:
		return fmt.Errorf("ORIGIN has the unknown value %d", value[0])
	case kind == attrSet:
		return checkAttrSet(value)
	}
	return nil
}

// checkAttrSet follows RFC 6368, section 5: an AS number, then attributes.
func checkAttrSet(b []byte) error {
	if len(b) < 4 {
		return fmt.Errorf("ATTR_SET has %d bytes", len(b))
	}
	inner := new(attributes)
	if inner.split(b[4:]) != nil || inner.reach() != nil || inner.unreach() != nil {
		return errors.New("ATTR_SET holds routes")
	}
	for _, kind := range inner.types {
		if inner.fault == nil && kind != attrSet {
			inner.fault = check(kind, inner.flags[kind], inner.values[kind], false)
		}
	}
	if inner.fault != nil {
		return fmt.Errorf("in ATTR_SET: %w", inner.fault)
	}
	return nil
}
