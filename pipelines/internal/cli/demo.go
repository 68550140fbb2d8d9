package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/demo"
)

func (a *app) demoCommands() []*cobra.Command {
	var sites int
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run everything on loopback, fed by simulated routers",
		Long: "Run everything on loopback, fed by simulated routers that speak BMP, NetFlow v9, IPFIX and sFlow.\n\n" +
			"It always uses the embedded engines and a temporary folder, which it deletes when it stops.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.demo(cmd, sites) },
	}
	cmd.Flags().IntVar(&sites, "sites", 1, "spread the routers over up to 3 sites, with a link that fails and heals")
	return []*cobra.Command{cmd}
}

func (a *app) demo(cmd *cobra.Command, sites int) error {
	user := a.source
	own, err := user.Load()
	if err != nil {
		return usageError{err}
	}
	dir, err := os.MkdirTemp("", "weir-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	network := demo.NewNetwork()
	described, err := network.Settings(dir)
	if err != nil {
		return err
	}
	a.source.Sets = slices.Concat(described, user.Sets, demo.Isolate(own, dir))
	if sites != 1 {
		return a.meshDemo(cmd, network, sites, dir, config.Source{File: user.File, Sets: slices.Concat(user.Sets, demo.Redirect(own))})
	}
	env, err := a.env(cmd)
	if err != nil {
		return err
	}
	// Other commands must find the demo, not the servers that the settings name.
	client := config.Source{File: user.File, Sets: slices.Concat(user.Sets, demo.Redirect(own))}
	return env.Serve(cmd.Context(), append(upStages(allStages...),
		network.StartHistory,
		network.StartRouters(network.Routers...),
		network.StartReport(cmd.OutOrStdout(), func(args ...string) string { return commandLine(client, args) }),
	)...)
}

// commandLine spells a command so that a shell runs it with the given settings.
func commandLine(source config.Source, args []string) string {
	words := []string{shellWord(os.Args[0])}
	if strings.Contains(filepath.ToSlash(os.Args[0]), "/go-build") {
		words = []string{"go run ./cmd/weir"}
	}
	if source.File != "" {
		args = append(args, "--config", source.File)
	}
	for _, set := range source.Sets {
		if clientSetting.MatchString(set) {
			args = append(args, "--set", set)
		}
	}
	for _, arg := range args {
		words = append(words, shellWord(arg))
	}
	return strings.Join(words, " ")
}

var (
	// The settings that lead a client to the engines. None of them is a secret.
	clientSetting = regexp.MustCompile(
		`^(kafka|clickhouse)\.((embedded_listen|database|brokers|addresses|cluster|username|tls\.enabled|sasl\.mechanism)=|password=$)`)
	plainWord = regexp.MustCompile(`^[\w./:=,@+-]+$`)
)

func shellWord(s string) string {
	switch {
	case plainWord.MatchString(s):
		return s
	case !strings.ContainsAny(s, "\"$`\\!"):
		return `"` + s + `"`
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
