package cli

import "github.com/spf13/cobra"

func (*app) configCommands() []*cobra.Command { return nil }
