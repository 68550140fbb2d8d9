package whatif

// Cause is why it is uncertain where some traffic would go. An earlier one takes precedence.
type Cause uint8

// The causes.
const (
	Certain Cause = iota
	NoRoutes
	BestOnly
	PrePolicy
	ByAS
	Unexplained
	LocalPref
	Interface
	IGP
	EqualPaths
	Inbound
	Causes // their number
)

var causes = [Causes]struct{ name, explanation string }{
	NoRoutes:    {"no_routes", "its router reports no routes for that table"},
	BestOnly:    {"best_only", "a router sends only its best routes, so it may have others"},
	PrePolicy:   {"pre_policy", "its new route is known only from before the router's policy, which may reject it"},
	ByAS:        {"by_as", "single flows have expired, so only its destination's AS is known"},
	Unexplained: {"unexplained", "it did not follow the best route that Weir knows, so a policy or a route change is at work"},
	LocalPref:   {"local_pref", "it has several routes left, and their router does not report their local preference"},
	Interface:   {"interface", "no flow shows which interface its new next hop is on"},
	IGP:         {"igp", "the IGP decides its way, and Weir does not see the IGP"},
	EqualPaths:  {"multipath", "it is shared among equal paths, which needs multipath on the router"},
	Inbound:     {"inbound", "it is inbound, and other networks decide where it arrives then"},
}

func (c Cause) String() string { return causes[c].name }

// Explanation completes the sentence "This traffic is uncertain because".
func (c Cause) Explanation() string { return causes[c].explanation }

// or returns the cause that takes precedence.
func (c Cause) or(other Cause) Cause {
	if c == Certain || other != Certain && other < c {
		return other
	}
	return c
}
