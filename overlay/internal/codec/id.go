package codec

import "regexp"

// Limits on names, in bytes.
const (
	MaxID    = 128
	MaxTopic = 1024
)

var idPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._~-]*$`)

// ValidID reports whether a node may have this id. Ids reach logs and
// terminals, so they hold no spaces or control characters.
func ValidID(id string) bool { return len(id) <= MaxID && idPattern.MatchString(id) }

// ID reads a node's id.
func (r *Reader) ID(field string) string {
	id := r.Text(field, MaxID)
	if !ValidID(id) {
		r.Fail("%s %q is not a node id", field, id)
	}
	return id
}
