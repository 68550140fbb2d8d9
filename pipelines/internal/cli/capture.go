package cli

import "github.com/spf13/cobra"

func (*app) captureCommands() []*cobra.Command { return nil }
