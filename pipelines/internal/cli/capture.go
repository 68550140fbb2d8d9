package cli

import (
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/jobs/capture"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) decodeCommand() *cobra.Command {
	var o capture.DecodeOptions
	cmd := &cobra.Command{
		Use:   "decode FILE...",
		Short: "Print the flows in packet captures as JSON lines, with no servers",
		Long: "Print the flows in packet captures as JSON lines, with no servers.\n\n" +
			"A capture is pcap or pcapng, gzipped or not, on any port; - is standard input.\n" +
			"Flows are enriched from the config, and from the BMP before them in the files.",
		Example: "  weir decode router.pcap\n  weir decode --routes bmp.pcapng\n  weir decode --rib bview.gz router.pcap",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
			o.Files, o.Stdin, o.Stdout = args, cmd.InOrStdin(), cmd.OutOrStdout()
			return capture.Decode(cmd.Context(), env, o)
		}),
	}
	cmd.Flags().BoolVar(&o.Routes, "routes", false, "print route changes in place of flows")
	cmd.Flags().StringArrayVar(&o.RIBs, "rib", nil, "first load the routes of this MRT `file`")
	return cmd
}

func (a *app) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Write packet captures and MRT dumps to Kafka, as if routers had sent them",
		Long: "Write packet captures and MRT dumps to Kafka, as if routers had sent them.\n\n" +
			"Each exporter keeps its address. Times shift so that the capture ends now.\n" +
			"A file that was imported before is refused. An import that was interrupted goes on where it stopped.",
		Example: "  weir import router.pcap\n  weir import --keep-time bview.gz router.pcap",
		Args:    cobra.MinimumNArgs(1),
	}
	var options capture.ImportOptions
	cmd.Flags().BoolVar(&options.KeepTime, "keep-time", false, "keep the files' own times")
	cmd.Flags().BoolVar(&options.Force, "force", false, "import a file again, which counts its flows twice, or one that yields nothing by itself")
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		files, err := capture.Import(cmd.Context(), env, args, options)
		if len(files) == 0 {
			return err
		}
		for _, f := range files {
			if kept := env.Config.ClickHouse.Retention.Flows; f.Datagrams > 0 && kept > 0 && time.Since(f.From.Time()) > kept {
				env.Log.Warn("flows are older than clickhouse.retention.flows, so ClickHouse will delete them unless its table keeps flows longer", "file", f.Path)
			}
		}
		return errors.Join(printImported(cmd.OutOrStdout(), *format, files), err)
	})
	return cmd
}

func printImported(out io.Writer, format output.Format, files []*capture.Imported) error {
	w := output.New(out, format, "file", "datagrams", "bmp_messages", "mrt_bytes", "ignored_packets", "from", "to")
	for _, f := range files {
		from, to := f.From.Time().Truncate(time.Second), f.To.Time().Truncate(time.Second)
		_ = w.Row(f.Path, f.Datagrams, f.BMPMessages, f.MRTBytes, f.Ignored, from, to) // Close reports a failure
	}
	return w.Close()
}
