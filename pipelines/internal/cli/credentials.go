package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/enginesecret"
	"github.com/weirflow/weir/internal/output"
)

func (a *app) credentialsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "credentials",
		Short: "Print what another client needs to reach the embedded Kafka and ClickHouse",
		Long: "Print the address, user and password of each embedded engine, for clients such as\n" +
			"kcat, clickhouse-client and Grafana. The password gives full access.",
		Args: cobra.NoArgs,
	}
	format := output.Flag(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := a.source.Load()
		if err != nil {
			return usageError{err}
		}
		var engines [][3]string
		if c.Kafka.Embedded() {
			engines = append(engines, [3]string{"kafka", c.Kafka.EmbeddedListen, "SASL_PLAINTEXT, SCRAM-SHA-256"})
		}
		if c.ClickHouse.Embedded() {
			engines = append(engines, [3]string{"clickhouse", c.ClickHouse.EmbeddedListen, "native"})
		}
		if len(engines) == 0 {
			return errors.New("these settings name your own Kafka and ClickHouse, so there is no embedded engine")
		}
		out := output.New(cmd.OutOrStdout(), *format, "engine", "address", "protocol", "username", "password")
		for _, e := range engines {
			secret, err := c.EngineSecret(e[1])
			if err != nil {
				return err
			}
			if err := out.Row(e[0], e[1], e[2], enginesecret.User, secret); err != nil {
				return err
			}
		}
		return out.Close()
	}
	return cmd
}
