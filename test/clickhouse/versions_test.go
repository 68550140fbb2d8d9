//go:build suite

// Package clickhouse runs Weir's DDL, inserts and queries on older versions of ClickHouse.
package clickhouse

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// packages lists the tests to run again, which check their answers themselves.
// Those left out need several queries at once, or repeat the SQL of these.
var packages = map[string][]string{
	"clickhouse": {
		"TestInsertStoresEveryColumnAsItsJSON", "TestInsertStoresRoutesOnce", "TestInsertDeduplicatesDespiteMoreRollupKeys",
		"TestReconcileSurvivesEachFaultAndACrashAtEachWrite", "TestRewriteReplacesAnHour", "TestLedgerSeesRowsThatOnlyRollupsHave",
		"TestRetentionShortensOnlyWithTheFlag", "TestRetentionKeepsTheUsersOwnRules", "TestNamesAreUsableFromSQL",
		"TestReconcileRepairsWhatWasSpreadIntoTheDayBefore", "TestMigrateFormat1ThroughKillsBesideInserts",
		"TestRollupsGetTheSameRowsFromAWorkerAndFromTheViews", "TestReconcileFinishesAFormat1InsertThatCrossedMidnight",
		"TestCountersAndHealthAreReadBackAsStored",
	},
	"stages/console": {"TestMovedAndPeering", "TestAPIAcceptsEveryDocumentedChoice", "TestSeriesEqualsTheModel", "TestTrafficIsCountedOnce", "TestSpreadingAndPercent", "TestBillsOfAWorkedDay", "TestBillsTellSilenceFromIdleness",
		"TestRankAgreesWithAModel", "TestRankOfGroupsThatSpanRouters", "TestCountersOfATrunkAreNotAVLANs", "TestBucketsAndComparisonsFollowTheZone"},
	"cli":                 {"TestCountingFollowsSamplingWithinAnHour", "TestRecipesFindFloodsSpoofingAndPeaks"},
	"routes/lookingglass": {"TestLookingGlassKnowsRouteOlderThanRetention"},
}

// repeatedFaults lead to the same statements as the other faults do.
const repeatedFaults = "^TestReconcileSurvives/^(nothing|only|no_rollup|the_second_hour.s)"

func TestSQLOnOlderVersions(t *testing.T) {
	const root = "../../pipelines/internal/"
	programs := t.TempDir()
	build := exec.Command("go", "test", "-c", "-o", programs)
	for pkg := range packages {
		build.Args = append(build.Args, root+pkg)
	}
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, version := range []string{"25.8", "26.3"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			l := listen(t)
			serve(t, l, version, "")
			for pkg, tests := range packages {
				run := exec.CommandContext(t.Context(), filepath.Join(programs, filepath.Base(pkg)+".test"),
					"-test.v", "-test.parallel=1", "-test.timeout=8m", "-test.skip="+repeatedFaults, "-test.run=^("+strings.Join(tests, "|")+")$")
				run.Dir, run.Env = root+pkg, append(os.Environ(), "WEIR_TEST_CLICKHOUSE="+l.Addr().String())
				out, err := run.CombinedOutput()
				t.Logf("%s:\n%s", pkg, out)
				if err != nil {
					t.Errorf("%s: %v", pkg, err)
				}
				for _, name := range tests {
					if !strings.Contains(string(out), "--- PASS: "+name+" (") {
						t.Errorf("%s: %s failed, or no longer exists", pkg, name)
					}
				}
			}
		})
	}
}
