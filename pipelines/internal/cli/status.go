package cli

import "github.com/spf13/cobra"

func (*app) statusCommands() []*cobra.Command { return nil }
