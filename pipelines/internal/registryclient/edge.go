package registryclient

import (
	"strings"

	"github.com/weirflow/weir/registry"
)

// MeshGroup is the group of overlay addresses. A relay has an entry there
// beside that of its process, which holds its HTTP address.
const MeshGroup = "overlay"

const edgePrefix = "edge/"

// EdgeGroup is the group in which a core lists the nodes of a role at other sites.
func EdgeGroup(role string) string { return edgePrefix + role }

// AtEdge reports whether a node runs at another site, whose relay keeps it registered here.
func AtEdge(n registry.Node) bool { return strings.HasPrefix(n.Group, edgePrefix) }

// RoleAndSlot returns a node's role and slot for display. An edge's node has no slot at the core.
func RoleAndSlot(n registry.Node) (role, slot string) {
	if role, atEdge := strings.CutPrefix(n.Group, edgePrefix); atEdge {
		return role, ""
	}
	return n.Group, n.Slot
}
