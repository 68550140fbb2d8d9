package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/calendar"
	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

var topMeasures = map[string]query.Unit{"bytes": query.Bits, "packets": query.Packets, "flows": query.Flows}

type topFlags struct {
	filter, by, count, unit string
	rank, step, zone        string
	limit                   int64
}

func (a *app) topCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "top COLUMN...",
		Short: "Rank ASes, addresses, ports or any other column by traffic",
		Long: "Group traffic by one or more columns, and show the largest groups.\n\n" +
			"As in the console, each packet counts once and is scaled by the sampling rate.\n" +
			"Rates are averages over the time that has data. A --rank other than avg adds a column with its value.\n" +
			"An address column takes a prefix length, as in `src_addr/24` or `src_addr/24/48`,\n" +
			"and the AS path takes a position, as in `dst_as_path[2]`.",
		Example: `  weir top dst_as
  weir top src_addr dst_port --since 5m --filter "proto = udp and dst_addr in 192.0.2.0/24"
  weir top src_addr/24 --rank max --filter "tcp_flags = syn"
  weir top 'dst_as_path[2]' --rank p95 --step 5m --since yesterday --until today --tz Europe/Berlin`,
		Args: cobra.MinimumNArgs(1),
	}
	var flags topFlags
	cmd.Flags().String("since", "1h", "start at this `time`, "+timeparse.Help)
	cmd.Flags().String("until", "now", "end at this `time`")
	cmd.Flags().StringVar(&flags.filter, "filter", "", "count only flows that match this `expression`")
	cmd.Flags().StringVar(&flags.by, "by", "bytes", "rank by this `measure`: bytes, packets or flows")
	cmd.Flags().StringVar(&flags.count, "count", "auto", "count traffic by this `rule`: "+strings.Join(request.Counts, ", "))
	cmd.Flags().StringVar(&flags.unit, "unit", "bits", "measure bytes and rates in this `unit`: bits (of IP), frame_bits or wire_bits")
	cmd.Flags().StringVar(&flags.rank, "rank", "avg", "rank by this `statistic`: avg over the range, or the max, last or p95 of its time buckets")
	cmd.Flags().StringVar(&flags.step, "step", "", "the `length` of the buckets for --rank, such as 5m or 1d; by default it suits the range")
	cmd.Flags().StringVar(&flags.zone, "tz", "UTC", "read times and cut buckets in this time `zone`, such as Europe/Berlin")
	cmd.Flags().Int64Var(&flags.limit, "limit", 10, "show this many `rows`")
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		q, err := flags.question(cmd, env, args)
		if err != nil {
			return usageError{err}
		}
		store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
		if err != nil {
			return err
		}
		defer store.Close()
		engine := &query.Engine{Database: store, Columns: store.Columns(), Oldest: store.Oldest} // no limits: whoever runs this can stop it
		measure := topMeasures[strings.ToLower(flags.by)]
		talkers, err := engine.Talkers(cmd.Context(), q, measure, time.Now())
		if err != nil {
			return flagError(err)
		}
		if len(talkers.Rows) == 0 {
			cmd.PrintErrf("No flows match since %s %s. Try an earlier --since, or see `weir status`.\n", talkers.From.In(q.Zone).Format(time.DateTime), q.Zone)
		} else if talkers.Step > 0 && flags.step == "" {
			talkers.Notes = append(talkers.Notes, fmt.Sprintf("The rank is of buckets of %v; --step sets another length.", time.Duration(talkers.Step)*time.Second))
		}
		err = printTalkers(cmd, *format, q, measure, talkers)
		printNotes(cmd, talkers.Notes)
		return err
	})
	return cmd
}

func (f *topFlags) question(cmd *cobra.Command, env *stage.Env, args []string) (t query.TopQuestion, err error) {
	columns, err := env.Config.Enrich.Columns()
	if err != nil {
		return t, err
	}
	for _, name := range strings.FieldsFunc(strings.Join(args, ","), func(r rune) bool { return r == ',' || r == ' ' }) {
		c, err := filter.FindColumn(name, columns)
		switch {
		case err != nil:
			return t, err
		case topMeasures[c.Name] != "":
			return t, fmt.Errorf("%[1]s is a measure: name a column such as dst_as, and rank it with --by %[1]s", c.Name)
		}
		t.By = query.AppendColumns(t.By, c)
	}
	if t.Zone, err = timeparse.Zone(f.zone); err != nil {
		return t, fmt.Errorf("--tz: %w", err)
	}
	if t.Step, err = calendar.ParseStep(f.step); err != nil {
		return t, fmt.Errorf("--step: %w", err)
	}
	t.Rank, t.Limit = query.Rank(strings.ToLower(f.rank)), f.limit
	r := newRequest(cmd, []request.Parameter{{Name: "since"}, {Name: "until"}, request.Zone}, columns)
	if t.Period = r.Period("since", "until"); r.Err() != nil {
		return t, fmt.Errorf("--%w", r.Err())
	}
	if t.Filter, err = filter.ParseIn(f.filter, columns, t.Zone); err != nil {
		return t, fmt.Errorf("--filter: %w", err)
	}
	switch t.Count, t.Unit = query.Count(strings.ToLower(f.count)), query.Unit(strings.ToLower(f.unit)); {
	case len(t.By) == 0:
		err = errors.New("no column was given; name one, such as dst_as")
	case topMeasures[strings.ToLower(f.by)] == "":
		err = fmt.Errorf("--by: %q is not bytes, packets or flows", f.by)
	case !slices.Contains(request.Counts, string(t.Count)):
		err = fmt.Errorf("--count: %q is not one of %s", f.count, strings.Join(request.Counts, ", "))
	case !slices.Contains([]query.Unit{query.Bits, query.FrameBits, query.WireBits}, t.Unit):
		err = fmt.Errorf("--unit: %q is not bits, frame_bits or wire_bits", f.unit)
	case !slices.Contains(request.Ranks, string(t.Rank)):
		err = fmt.Errorf("--rank: %q is not one of %s", f.rank, strings.Join(request.Ranks, ", "))
	case f.step != "" && t.Rank == query.ByAverage:
		err = errors.New("--step makes no difference to an average; add --rank max, last or p95")
	case f.limit < 1:
		err = fmt.Errorf("--limit: %d must be at least 1", f.limit)
	}
	return t, err
}

func printTalkers(cmd *cobra.Command, format output.Format, q query.TopQuestion, measure query.Unit, talkers *query.Talkers) error {
	var header []string
	for _, c := range q.By {
		header = append(header, c.Name)
	}
	if header = append(header, "bytes", "packets", "flows", "bits_per_second", "percent"); talkers.Step > 0 {
		header = append(header, fmt.Sprintf("%s_%s_per_second", q.Rank, measure))
	}
	w := output.New(cmd.OutOrStdout(), format, header...)
	for _, t := range talkers.Rows {
		row := append(t.Values,
			output.Shown{Value: t.Bytes, Text: humanize.Bytes(t.Bytes)},
			output.Shown{Value: t.Packets, Text: humanize.Comma(int64(t.Packets))},
			output.Shown{Value: t.Flows, Text: humanize.Comma(int64(t.Flows))},
			t.BitRate.Bits(),
			output.Number(fmt.Sprintf("%.1f", 100*t.Share)),
		)
		switch {
		case talkers.Step == 0:
		case measure == query.Bits || !t.Ranked.Known():
			row = append(row, t.Ranked.Bits())
		default:
			row = append(row, output.Shown{Value: float64(t.Ranked), Text: humanize.CommafWithDigits(float64(t.Ranked), 2)})
		}
		_ = w.Row(row...) // Close reports a failure
	}
	return w.Close()
}
