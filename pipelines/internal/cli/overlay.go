package cli

import "github.com/spf13/cobra"

func (*app) overlayCommands() []*cobra.Command { return nil }
