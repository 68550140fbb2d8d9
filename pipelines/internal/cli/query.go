package cli

import "github.com/spf13/cobra"

func (*app) queryCommands() []*cobra.Command { return nil }
