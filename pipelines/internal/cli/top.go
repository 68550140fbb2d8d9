package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

var topMeasures = []string{"bytes", "packets", "flows"}

type topFlags struct {
	filter, by string
	limit      int
}

func (a *app) topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top COLUMN...",
		Short: "Show who had the most traffic",
		Long:  "Show the values of some columns that had the most traffic. Bytes and packets are scaled by the sampling rate.",
		Example: `  weir top dst_as
  weir top src_addr dst_port --since 5m --filter "proto = udp and dst_addr in 192.0.2.0/24"`,
		Args: cobra.MinimumNArgs(1),
	}
	var flags topFlags
	cmd.Flags().String("since", "1h", "start at this `time`, "+timeparse.Help)
	cmd.Flags().String("until", "now", "end at this `time`")
	cmd.Flags().StringVar(&flags.filter, "filter", "", "count only flows that match this `expression`")
	cmd.Flags().StringVar(&flags.by, "by", "bytes", "rank by this `measure`: bytes, packets or flows")
	cmd.Flags().IntVar(&flags.limit, "limit", 10, "show this many `rows`")
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		q, err := flags.query(cmd, env, args)
		if err != nil {
			return usageError{err}
		}
		store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
		if err != nil {
			return err
		}
		defer store.Close()
		talkers, err := store.Top(cmd.Context(), q)
		if err != nil {
			return err
		}
		if len(talkers) == 0 {
			cmd.PrintErrf("No flows match since %s UTC. Try an earlier --since, or see `weir status`.\n", q.From.Format(time.DateTime))
		}
		return printTalkers(cmd, *format, q, talkers)
	})
	return cmd
}

func (f *topFlags) query(cmd *cobra.Command, env *stage.Env, args []string) (q clickhouse.TopQuery, err error) {
	columns, err := schemas.FlowColumns(env.Config.Enrich.CustomColumns(), env.Config.Enrich.DisabledColumns)
	if err != nil {
		return q, err
	}
	for _, name := range strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		c, err := filter.FindColumn(name, columns)
		switch {
		case err != nil:
			return q, err
		case slices.Contains(topMeasures, c.Name):
			return q, fmt.Errorf("%[1]s is a measure: name a column such as dst_as, and rank it with --by %[1]s", c.Name)
		case !slices.Contains(q.Columns, c):
			q.Columns = append(q.Columns, c)
		}
	}
	now := time.Now().Truncate(time.Second).Add(time.Second) // ranges are whole seconds, and this one counts
	if q.From, q.To, err = timeRange(cmd, "since", "until", now); err != nil {
		return q, err
	}
	if q.Filter, err = filter.Parse(f.filter, columns); err != nil {
		return q, fmt.Errorf("--filter: %w", err)
	}
	switch q.By, q.Limit = strings.ToLower(f.by), f.limit; {
	case len(q.Columns) == 0:
		err = fmt.Errorf("name a column, such as dst_as")
	case !slices.Contains(topMeasures, q.By):
		err = fmt.Errorf("--by: %q is not bytes, packets or flows", f.by)
	case q.Limit < 1:
		err = fmt.Errorf("--limit: %d must be at least 1", q.Limit)
	}
	return q, err
}

func printTalkers(cmd *cobra.Command, format output.Format, q clickhouse.TopQuery, talkers []clickhouse.Talker) error {
	var header []string
	for _, c := range q.Columns {
		header = append(header, c.Name)
	}
	w := output.New(cmd.OutOrStdout(), format, append(header, "bytes", "packets", "flows", "bits_per_second", "percent")...)
	for _, t := range talkers {
		rate := float64(t.Bytes) * 8 / q.To.Sub(q.From).Seconds()
		_ = w.Row(append(t.Values, // Close reports a failure
			output.Shown{Value: t.Bytes, Text: humanize.Bytes(t.Bytes)},
			output.Shown{Value: t.Packets, Text: humanize.Comma(int64(t.Packets))},
			output.Shown{Value: t.Flows, Text: humanize.Comma(int64(t.Flows))},
			output.Shown{Value: uint64(rate), Text: humanize.SIWithDigits(float64(uint64(rate)), 1, "bit/s")},
			output.Number(fmt.Sprintf("%.1f", 100*t.Share)),
		)...)
	}
	return w.Close()
}
