package cli

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirflow/weir/internal/docpage"
)

var update = flag.Bool("update", false, "rewrite docs/reference/commands.md")

func TestCommandsPageIsCurrent(t *testing.T) {
	root := new(app).root()
	var b strings.Builder
	for _, g := range root.Groups() {
		b.WriteString(docpage.Header(strings.TrimSuffix(g.Title, ":"), ""))
		for _, cmd := range root.Commands() {
			if cmd.GroupID == g.ID {
				b.WriteString(docpage.Row(fmt.Sprintf("[`%s`](#weir-%[1]s)", cmd.Name()), cmd.Short))
			}
		}
	}
	for _, cmd := range root.Commands() {
		if cmd.GroupID == "" && !cmd.Hidden {
			t.Errorf("%s is in no group of weir --help", cmd.CommandPath())
		}
		documentCommand(&b, cmd, "##")
	}
	docpage.Page{
		Path: "../../../docs/reference/commands.md", Command: "go test ./pipelines/internal/cli -run CommandsPage -update",
	}.Check(t, b.String(), *update)
}

func documentCommand(b *strings.Builder, cmd *cobra.Command, heading string) {
	if cmd.Hidden {
		return
	}
	fmt.Fprintf(b, "\n%s %s\n\n", heading, cmd.CommandPath())
	if cmd.Use != cmd.Name() {
		fmt.Fprintf(b, "`%s %s`\n\n", cmd.Parent().CommandPath(), cmd.Use)
	}
	fmt.Fprintln(b, cmp.Or(cmd.Long, cmd.Short+"."))
	if cmd.HasAvailableLocalFlags() {
		b.WriteString(docpage.Header("flag", "default", "meaning"))
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { documentFlag(b, f) })
	}
	if cmd.Example != "" {
		fmt.Fprintf(b, "\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
	}
	for _, sub := range cmd.Commands() {
		documentCommand(b, sub, "###")
	}
}

func documentFlag(b *strings.Builder, f *pflag.Flag) {
	if f.Hidden {
		return
	}
	value, usage := pflag.UnquoteUsage(f)
	if value == "string" {
		value = "value"
	}
	fallback := f.DefValue
	if slices.Contains([]string{"false", "[]", "0", "0s"}, fallback) {
		fallback = ""
	}
	b.WriteString(docpage.Row(docpage.Code(strings.TrimSpace("--"+f.Name+" "+strings.ToUpper(value))), docpage.Code(fallback), usage))
}
