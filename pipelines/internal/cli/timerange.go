package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirflow/weir/internal/timeparse"
)

// timeRange reads the two flags that bound a range of time.
func timeRange(cmd *cobra.Command, fromFlag, toFlag string, now time.Time) (from, to time.Time, err error) {
	if from, err = timeparse.Time(cmd.Flag(fromFlag).Value.String(), now); err != nil {
		return from, to, fmt.Errorf("--%s: %w", fromFlag, err)
	}
	if to, err = timeparse.Time(cmd.Flag(toFlag).Value.String(), now); err != nil {
		return from, to, fmt.Errorf("--%s: %w", toFlag, err)
	}
	if from.Unix() < 0 {
		from = time.Unix(0, 0).UTC()
	}
	if !from.Before(to) {
		err = fmt.Errorf("--%s (%s UTC) must be before --%s (%s UTC)", fromFlag, from.Format(time.DateTime), toFlag, to.Format(time.DateTime))
	}
	return from, to, err
}

// addRangeAliases lets each command that takes --from and --to take --since and --until too, and the reverse.
func addRangeAliases(cmd *cobra.Command) {
	var aliases map[string]string
	switch flags := cmd.Flags(); {
	case flags.Lookup("from") != nil && flags.Lookup("to") != nil:
		aliases = map[string]string{"since": "from", "until": "to"}
	case flags.Lookup("since") != nil && flags.Lookup("until") != nil:
		aliases = map[string]string{"from": "since", "to": "until"}
	}
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(aliases[name], name))
	})
	for _, sub := range cmd.Commands() {
		addRangeAliases(sub)
	}
}
