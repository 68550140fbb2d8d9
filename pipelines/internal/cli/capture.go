package cli

import (
	"context"
	"errors"
	"io"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/counters"
	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/jobs/capture"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

func (a *app) decodeCommand() *cobra.Command {
	var o capture.DecodeOptions
	cmd := &cobra.Command{
		Use:   "decode FILE...",
		Short: "Print the flows in packet captures as JSON lines, without any server",
		Long: "Print the flows in packet captures as JSON lines. The command needs neither Kafka nor ClickHouse.\n\n" +
			"A capture is pcap or pcapng, gzipped or not, and its flows may use any port. The name - means standard input.\n" +
			"A file may also hold IPFIX (RFC 5655), or the output of nfdump -o json.\n" +
			"Flows are enriched from the config, and from the BMP messages that come before them in the files.",
		Example: "  weir decode router.pcap\n  weir decode --routes bmp.pcapng\n  weir decode --rib bview.gz router.pcap",
		Args:    cobra.MinimumNArgs(1),
		RunE: a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
			o.Files, o.Stdin, o.Stdout = args, cmd.InOrStdin(), cmd.OutOrStdout()
			return capture.Decode(cmd.Context(), env, o)
		}),
	}
	cmd.Flags().BoolVar(&o.Routes, "routes", false, "print route changes in place of flows")
	cmd.Flags().StringArrayVar(&o.RIBs, "rib", nil, "first load the routes of this MRT `file`")
	flowFileFlags(cmd, &o.FlowFileOptions)
	return cmd
}

func flowFileFlags(cmd *cobra.Command, o *capture.FlowFileOptions) {
	cmd.Flags().Func("tz", "the IANA time `zone` that nfdump ran in (default this host's)", func(name string) (err error) {
		o.Zone, err = timeparse.Zone(name)
		return err
	})
	cmd.Flags().Func("exporter", "the router's `address`, for flows from nfdump or an IPFIX file that name none", func(text string) error {
		addr, err := netip.ParseAddr(text)
		if o.Exporter = addr.Unmap().WithZone(""); err != nil || o.Exporter.IsUnspecified() {
			return errors.New("it must be the router's IP address")
		}
		return nil
	})
}

func (a *app) importCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Import packet captures, MRT dumps, IPFIX files and the output of nfdump",
		Long: "Write packet captures, MRT dumps, IPFIX files (RFC 5655) and the output of nfdump -o json\n" +
			"to Kafka, as if routers had sent them. For IPFIX and nfdump, the name - means standard input.\n\n" +
			"Each exporter keeps its address. A capture's times shift so that it ends now.\n" +
			"Flows from nfdump or an IPFIX file keep their own time and sampling rate.\n" +
			"A file is refused if it overlaps another file, an earlier import, or flows that Weir received itself.\n" +
			"If an import is interrupted, run the same command again to finish it.",
		Example: "  weir import router.pcap\n  weir import --keep-time bview.gz router.pcap\n" +
			"  nfdump -R /var/cache/nfdump -o json | weir import -\n  weir import --exporter 192.0.2.1 flows.ipfix.gz",
		Args: cobra.MinimumNArgs(1),
	}
	var options capture.ImportOptions
	cmd.Flags().BoolVar(&options.KeepTime, "keep-time", false, "keep the original times of captures and dumps")
	flowFileFlags(cmd, &options.FlowFileOptions)
	cmd.Flags().BoolVar(&options.Force, "force", false, "import a file that would be refused; any flows that Weir already has then count twice")
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		options.Stdin = cmd.InOrStdin()
		options.Live = sync.OnceValue(func() capture.LiveSpans {
			spans, err := liveSpans(cmd.Context(), env)
			if err != nil { // an edge site has no ClickHouse
				env.Log.Warn("cannot check whether Weir has received some of these flows itself, in which case they count twice", "error", err)
			}
			return spans
		})
		options.NewBar = func(step string, unit capture.Unit, total int64) capture.Bar {
			if unit == capture.Bytes {
				return output.NewProgress(cmd.ErrOrStderr(), total, step, progressbar.OptionShowBytes(true))
			}
			return output.NewProgress(cmd.ErrOrStderr(), total, step, progressbar.OptionSetItsString(string(unit)), progressbar.OptionShowIts())
		}
		files, err := capture.Import(cmd.Context(), env, args, options)
		if len(files) == 0 {
			return err
		}
		warnImported(env, files)
		return errors.Join(printImported(cmd.OutOrStdout(), *format, files), err)
	})
	return cmd
}

// liveSpans counts each five minutes in which Weir received any flow of an exporter as received whole.
func liveSpans(ctx context.Context, env *stage.Env) (capture.LiveSpans, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	store, err := clickhouse.Open(ctx, env.Config, env.Telemetry)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	runs, err := store.LiveRuns(ctx, env.Config.Site)
	spans := capture.LiveSpans{}
	for _, run := range runs {
		addr, _ := netip.ParseAddr(run.Address) // ClickHouse wrote it
		span := capture.Span{From: schemas.At(run.First), To: schemas.At(run.Last.Add(counters.SampleSeconds * time.Second))}
		spans[addr.Unmap()] = append(spans[addr.Unmap()], span)
	}
	return spans, err
}

// warnImported gives each warning once, with the first file that it is about.
func warnImported(env *stage.Env, files []*capture.Imported) {
	warn := func(text string, about func(*capture.Imported) bool) {
		if i := slices.IndexFunc(files, about); i >= 0 {
			env.Log.Warn(text, "file", files[i].Path)
		}
	}
	kept := env.Config.ClickHouse.Retention.Flows
	warn("flows are older than clickhouse.retention.flows, so unless the table keeps flows longer, only the rollups that reach back that far will have them",
		func(f *capture.Imported) bool { return f.Datagrams > 0 && kept > 0 && time.Since(f.From.Time()) > kept })
	warn("some times came twice as the clocks went back, and were told apart by their order; TZ=UTC nfdump, with weir import --tz UTC, leaves no doubt",
		func(f *capture.Imported) bool { return f.Notes.Ambiguous > 0 })
	warn("some flows have out_bytes, which count only for an exporter with reply_counters in enrich.exporters",
		func(f *capture.Imported) bool { return f.Notes.Replies > 0 })
}

func printImported(out io.Writer, format output.Format, files []*capture.Imported) error {
	w := output.New(out, format, "file", "datagrams", "bmp_messages", "mrt_bytes", "ignored_packets", "from", "to", "flows")
	for _, f := range files {
		from, to := f.From.Time().Truncate(time.Second), f.To.Time().Truncate(time.Second)
		var flows any // a capture's are not counted
		if f.IsStored() {
			flows = f.Flows
		}
		_ = w.Row(f.Path, f.Datagrams, f.BMPMessages, f.MRTBytes, f.Ignored, from, to, flows) // Close reports a failure
	}
	return w.Close()
}
