package cli

import "github.com/spf13/cobra"

func (*app) consoleCommands() []*cobra.Command { return nil }
