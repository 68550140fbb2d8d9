package cli

import "github.com/spf13/cobra"

func (*app) engineCommands() []*cobra.Command { return nil }
