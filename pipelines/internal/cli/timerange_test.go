package cli

import (
	"strings"
	"testing"
)

func TestRangesTakeBothPairsOfFlags(t *testing.T) {
	for _, command := range []string{"top", "moved", "whatif", "bill", "replay", "coverage", "interfaces", "attacks", "spoofing", "rpki impact"} {
		start, end := "from", "to"
		if command == "top" {
			start, end = "since", "until"
		}
		for _, typed := range []string{"--from -3h --to -2h", "--since -3h --until=-2h"} {
			cmd, args, err := new(app).root().Find(strings.Fields(command + " " + typed))
			if err == nil {
				err = cmd.ParseFlags(args)
			}
			if err != nil || cmd.Flag(start).Value.String() != "-3h" || cmd.Flag(end).Value.String() != "-2h" {
				t.Errorf("weir %s %s does not set its range: %v", command, typed, err)
			}
		}
	}
}
