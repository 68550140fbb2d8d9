package cli

import "github.com/spf13/cobra"

func (*app) replayCommands() []*cobra.Command { return nil }
