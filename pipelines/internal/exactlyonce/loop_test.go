package exactlyonce

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// explore puts each fault at each step of some logs, alone and with two more
// soon after, which hit the recovery. It returns the first run that goes wrong.
func explore(flaw flaw) (runs int, err error) {
	for seed := range uint64(10) {
		clean := newWorld(seed, flaw, nil)
		if err := clean.run(); err != nil {
			return runs, fmt.Errorf("seed %d, no faults: %w", seed, err)
		}
		rng := rand.New(rand.NewPCG(seed, 1))
		for step := 1; step <= clean.steps; step++ {
			for first := crash; first < faults; first++ {
				plan := map[int]fault{step: first}
				for at := step; len(plan) <= 3; plan[at] = crash + fault(rng.IntN(int(faults-crash))) {
					runs++
					if err := newWorld(seed, flaw, plan).run(); err != nil {
						return runs, fmt.Errorf("seed %d, faults by step %v: %w", seed, plan, err)
					}
					at += 1 + rng.IntN(12)
				}
			}
		}
	}
	return runs, nil
}

func TestLoopStoresOnceDespiteFaultsAtEveryStep(t *testing.T) {
	runs, err := explore("")
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%d runs", runs)
}

func TestLoopModelCatchesBrokenProtocol(t *testing.T) {
	for _, flaw := range []flaw{
		"commits are not fenced",
		"ranges are not declared",
		"ranges are acknowledged before they are stored",
		"the next range does not wait for the last",
		"the output follows the declaration",
		"uncertain inserts are not reconciled",
		"inserts have no token",
		"commits are trusted",
		"rollups are not asked",
		"a check has no cuts",
		"the first insert is not verified",
	} {
		if runs, err := explore(flaw); err == nil {
			t.Errorf("%d runs pass although %s", runs, flaw)
		} else {
			t.Logf("if %s: %v", flaw, err)
		}
	}
}
