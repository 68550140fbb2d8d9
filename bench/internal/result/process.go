package result

import (
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// TreeCPU returns the processor seconds so far of some processes and all their
// descendants, living or ended.
func TreeCPU(tb testing.TB, roots ...int) (total float64) {
	tb.Helper()
	const ticksPerSecond = 100 // Linux's USER_HZ
	all, err := procfs.AllProcs()
	if err != nil {
		tb.Fatal(err)
	}
	own, children := map[int]float64{}, map[int][]int{}
	for _, p := range all {
		if s, err := p.Stat(); err == nil { // or it has just ended
			own[p.PID] = s.CPUTime() + float64(s.CUTime+s.CSTime)/ticksPerSecond
			children[s.PPID] = append(children[s.PPID], p.PID)
		}
	}
	for ; len(roots) > 0; roots = append(roots[1:], children[roots[0]]...) {
		total += own[roots[0]]
	}
	return total
}

// AwaitIdle waits for a second in which a process and its descendants use under a
// twentieth of a core. It returns when that second began.
func AwaitIdle(tb testing.TB, pid int) time.Time {
	tb.Helper()
	for {
		began, before := time.Now(), TreeCPU(tb, pid)
		if time.Sleep(time.Second); TreeCPU(tb, pid)-before < 0.05 {
			return began
		}
	}
}
