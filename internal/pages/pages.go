// Package pages lists the console's pages.
package pages

// Paths are those that the console's script draws.
var Paths = []string{"", "explore", "views", "interfaces", "attacks", "routes", "moved", "peering", "whatif", "rpki", "spoofing", "billing", "nat", "system"}
