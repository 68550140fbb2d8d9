package cli

import (
	"errors"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/jobs/replay"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) replayCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replay --from TIME [--to TIME]",
		Short: "Process past hours again from Kafka, to apply corrected settings",
		Long: "Process each hour of the range again, with today's settings and the routes of that time,\n" +
			"and replace it in the flows table and the rollups.\n" +
			"Workers may keep running. It is safe to interrupt a replay and to run it again.",
		Example: `  weir replay --from -2h --dry-run
  weir replay --from "2026-12-24 13:00" --to "2026-12-24 18:00" --into trial`,
		Args: cobra.NoArgs,
	}
	var options replay.Options
	cmd.Flags().String("from", "", "start at this `time`, "+timeparse.Help)
	cmd.Flags().String("to", "now", "end at this `time`")
	dryRun := cmd.Flags().Bool("dry-run", false, "list the hours, and change nothing")
	cmd.Flags().StringVar(&options.Into, "into", "", "write to this `database`, and leave the configured one as it is")
	cmd.Flags().BoolVar(&options.Force, "force", false, "replace an hour even if it now yields fewer flows than are stored")
	format := output.Flag(cmd.Flags())
	_ = cmd.MarkFlagRequired("from") // declared above
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, _ []string) (err error) {
		if options.From, options.To, err = timeRange(cmd, "from", "to", time.Now()); err != nil {
			return usageError{err}
		}
		if cmd.Flags().Changed("into") {
			if err := config.CheckDatabase("--into", options.Into); err != nil {
				return usageError{err}
			}
			if options.Into == "system" || strings.EqualFold(options.Into, "information_schema") {
				return usagef("--into: %s is ClickHouse's own database; choose another name", options.Into)
			}
		}
		return runReplay(cmd, env, options, *dryRun, *format)
	})
	return cmd
}

func runReplay(cmd *cobra.Command, env *stage.Env, options replay.Options, dryRun bool, format output.Format) error {
	options.Progress = func(h replay.Hour) replay.Progress {
		return output.NewProgress(cmd.ErrOrStderr(), h.Datagrams(), h.Start.UTC().Format("2006-01-02 15:04"),
			progressbar.OptionSetItsString("datagrams"), progressbar.OptionShowIts())
	}
	r, err := replay.Open(cmd.Context(), env, options)
	if err != nil {
		return err
	}
	defer r.Close()
	if len(r.Hours) == 0 {
		cmd.PrintErrln("Nothing to replay: Kafka has no datagrams of that time that the workers have stored.")
		return nil
	}
	verb, database := "Replacing", env.Config.ClickHouse.Database
	if dryRun {
		verb = "A replay would replace"
	}
	if options.Into != "" {
		database = options.Into
	}
	cmd.PrintErrf("%s %d whole hour(s) in database %s, from %s to %s UTC.\n", verb, len(r.Hours), database,
		r.Hours[0].Start.Format(time.DateTime), r.Hours[len(r.Hours)-1].Start.Add(time.Hour).Format(time.DateTime))
	if dryRun {
		w := output.New(cmd.OutOrStdout(), format, "hour", "datagrams", "stored_flows")
		for _, h := range r.Hours {
			_ = w.Row(h.Start, h.Datagrams(), h.Stored) // Close reports a failure
		}
		return w.Close()
	}
	w := output.New(cmd.OutOrStdout(), format, "hour", "datagrams", "stored_flows", "replayed_flows")
	err = r.Run(cmd.Context(), func(h replay.Hour, flows uint64) { _ = w.Row(h.Start, h.Datagrams(), h.Stored, flows) })
	if err != nil && cmd.Context().Err() != nil {
		err = errors.New("the replay was interrupted after it replaced the hours listed; run the same command again to finish")
	}
	return errors.Join(err, w.Close())
}
