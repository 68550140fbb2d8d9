package netlist

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/schemas"
)

// nameWithRD is how NetBox shows a VRF, and exports it as CSV.
var nameWithRD = regexp.MustCompile(`^(.*?) *\(([^()]*)\)$`)

// VRF reads a VRF's name, its route distinguisher, or both as in "blue (65000:1)".
func VRF(text string) (name string, rd schemas.RD) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, ":") {
		return text, 0
	}
	if rd, err := routeview.ParseRD(text); err == nil {
		return "", rd
	}
	if parts := nameWithRD.FindStringSubmatch(text); parts != nil {
		if rd, err := routeview.ParseRD(parts[2]); err == nil {
			return parts[1], rd
		}
	}
	return text, 0
}

// vrfOf reads the columns vrf and rd of a row.
func vrfOf(vrf, rdText string) (name string, rd schemas.RD, err error) {
	if name, rd = VRF(vrf); rdText == "" {
		return name, rd, nil
	}
	given, err := routeview.ParseRD(rdText)
	if err == nil && rd != 0 && rd != given {
		err = fmt.Errorf("the vrf has the RD %v, and the rd is %v; keep one", rd, given)
	}
	return name, given, err
}

// vrfText writes NetBox's object for a VRF as VRF reads it. Its rd is free text,
// and of no use unless it is one.
func vrfText(object map[string]any) (string, bool) {
	name, named := object["name"].(string)
	text, _ := object["rd"].(string)
	if rd, err := routeview.ParseRD(text); err == nil && rd != 0 {
		return fmt.Sprintf("%s (%v)", strings.TrimSpace(name), rd), true
	}
	return strings.TrimSpace(name), named
}

// inUse reports whether a prefix with one of NetBox's statuses describes traffic.
// A container does, for the prefixes within it. So does a status of the user's own.
func inUse(status string) bool {
	return !strings.EqualFold(status, "reserved") && !strings.EqualFold(status, "deprecated")
}
