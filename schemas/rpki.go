package schemas

// RPKIState is the result of validating a route's origin (RFC 6811). It is zero
// with no route or no RPKI data. Its numbers are stored.
type RPKIState uint8

// The states.
const (
	RPKIValid RPKIState = iota + 1
	RPKINotFound
	RPKIInvalid        // dropping invalid routes would leave the address unreachable
	RPKIInvalidCovered // a route that is not invalid also covers the address
)

var rpkiStateNames = []string{"", "valid", "not_found", "invalid", "invalid_covered"}

func (s RPKIState) String() string { return enumName(rpkiStateNames, s) }
func (RPKIState) names() []string  { return rpkiStateNames }

// IsInvalid reports whether the route is invalid, covered or not.
func (s RPKIState) IsInvalid() bool { return s == RPKIInvalid || s == RPKIInvalidCovered }
