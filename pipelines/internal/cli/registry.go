package cli

import "github.com/spf13/cobra"

func (*app) registryCommands() []*cobra.Command { return nil }
