package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

// groupCommands sorts the root's commands under headings, for --help and for the manual.
func groupCommands(root *cobra.Command) {
	for _, g := range []struct {
		title string
		names []string
	}{
		{"Run Weir", append(stageNames(), "demo", "init", "up")},
		{"Ask about traffic", []string{"top", "query", "route", "moved", "whatif", "bill", "nat", "rpki", "spoofing", "attacks", "alerts"}},
		{"Check health", []string{"status", "interfaces", "coverage", "version"}},
		{"Manage settings and data", []string{"config", "credentials", "migrate", "decode", "import", "replay", "resume"}},
		{"Manage hosts and sites", []string{"nodes", "overlay", "store"}},
	} {
		root.AddGroup(&cobra.Group{ID: g.title, Title: g.title + ":"})
		for _, cmd := range root.Commands() {
			if slices.Contains(g.names, cmd.Name()) {
				cmd.GroupID = g.title
			}
		}
	}
}
