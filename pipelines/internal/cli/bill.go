package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/pipelines/internal/accounts"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func (a *app) billCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bill [ACCOUNT...]",
		Short: "Print each account's 95th percentile, volume and amount for a period",
		Long: `Print each account's 95th percentile, volume and amount for a period.

The default period is the current month. "In" is what enters your network. With no
billing.accounts, each provider of an external interface is an account.
The command fails if any bill has no figures, or could not be closed.`,
		Example: `  weir bill
  weir bill --month 2026-12 --format csv
  weir bill acme --from 2026-11-15 --to 2026-12-15 --tz Europe/Berlin
  weir bill acme --month 2026-12 --samples --format csv
  weir bill --month 2026-12 --close`,
	}
	flags := cmd.Flags()
	format := output.Flag(flags)
	month := flags.String("month", "", "the `month` in which the period starts, such as 2026-12")
	from := flags.String("from", "", "the start `time` of a custom period, in the account's time zone unless it names an offset")
	to := flags.String("to", "", "the end `time` of that period; by default, now")
	zone := flags.String("tz", "", "an IANA time `zone`, such as Europe/Berlin, in place of each account's own")
	samples := flags.Bool("samples", false, "print the 5-minute samples behind each bill")
	closing := flags.Bool("close", false, "store the bills, so that they can never change")
	cmd.MarkFlagsMutuallyExclusive("samples", "close")
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, names []string) (err error) {
		values := url.Values{"month": {*month}, "from": {*from}, "to": {*to}, "tz": {*zone}, "samples": {fmt.Sprint(*samples)}}
		r := request.New("bill", request.Bill, values, nil, time.Now().UTC())
		q := r.Bill()
		if q.Names = names; r.Err() != nil {
			return flagError(r.Err())
		}
		if q.Accounts, err = accounts.Load(env.Config); err != nil {
			return usageError{err}
		}
		bills, failures, err := bill(cmd.Context(), env, q, *closing, r.Now)
		if mistake, ok := errors.AsType[*query.InputError](err); ok && mistake.Parameter == "account" {
			return usageError{mistake.Err}
		} else if err != nil {
			return flagError(err)
		}
		return printBills(cmd, *format, bills, failures)
	})
	return cmd
}

// bill returns the bills, and what went wrong with any of them.
func bill(ctx context.Context, env *stage.Env, q query.BillQuestion, closing bool, now time.Time) (bills *query.Bills, failures []string, err error) {
	store, err := clickhouse.Open(ctx, env.Config, env.Telemetry)
	if err != nil {
		return nil, nil, err
	}
	defer store.Close()
	engine := queryEngine(env, store)
	engine.Timeout = 0 // a month's bills may take longer than a page should
	if !closing {
		if bills, err = engine.Bills(ctx, q, now); err != nil {
			return nil, nil, err
		}
		for _, b := range bills.Bills {
			if b.Problem != "" {
				failures = append(failures, b.Account+": "+b.Problem)
			}
		}
		return bills, failures, nil
	}
	outcome, err := engine.CloseBills(ctx, q, query.Ledger{Save: store.SaveBills, Waiting: func(ctx context.Context, before time.Time) (int64, error) {
		return env.Kafka.Waiting(ctx, env.Config.Worker.Group, before)
	}}, operatorName(), now)
	if err != nil {
		return nil, nil, err
	}
	if all := len(outcome.Bills.Bills); all > 0 {
		outcome.Notes = append(outcome.Notes, fmt.Sprintf("Closed now: %d. Closed before, and unchanged: %d. Not closed: %d.",
			outcome.Closed, all-outcome.Closed-len(outcome.Refused), len(outcome.Refused)))
	}
	return &outcome.Bills, outcome.Refused, nil
}

func printBills(cmd *cobra.Command, format output.Format, bills *query.Bills, failures []string) error {
	if len(bills.Bills) == 0 {
		return errors.New(strings.Join(bills.Notes, "\n"))
	}
	table := bills.Table()
	if format == output.Table {
		table = bills.Summary()
	}
	if len(failures) < len(bills.Bills) {
		if err := table.Write(cmd.OutOrStdout(), format); err != nil {
			return err
		}
	}
	if printNotes(cmd, table.Notes); len(failures) == 0 {
		return nil
	}
	for i, failure := range failures {
		failures[i] = output.Escape(failure)
	}
	return errors.New(strings.Join(failures, "\nweir: "))
}
