package cli

import "github.com/spf13/cobra"

func (*app) routeCommands() []*cobra.Command { return nil }
