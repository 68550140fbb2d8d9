package request

import (
	"slices"
	"strings"
)

// Sankey is the parameters that select and measure, with columns to start from, and without the units that do not add up.
var Sankey = func() []Parameter {
	parameters := slices.Concat(selecting, measuring)
	for i, p := range parameters {
		switch p.Name {
		case "by":
			parameters[i].Default = "src_as,dst_as"
		case "unit":
			parameters[i].Choices = slices.DeleteFunc(slices.Clone(Units), func(u string) bool { return strings.HasSuffix(u, "_percent") })
		}
	}
	return parameters
}()
