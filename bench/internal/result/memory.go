package result

import (
	"testing"

	"github.com/prometheus/procfs"

	"github.com/weirflow/weir/internal/weirtest"
)

// EagerGC is a value of GOGC that keeps LiveHeap current, and empties pools of
// what a burst left in them.
const EagerGC = "10"

// LiveHeap returns the bytes that a process's last garbage collection found in
// use. The next collection's goal follows from that, and has no sawtooth.
func LiveHeap(p *weirtest.Process) float64 {
	return p.Metric("go_memstats_next_gc_bytes") / (1 + p.Metric("go_gc_gogc_percent")/100)
}

// Resident returns a process's highest and present resident bytes.
func Resident(tb testing.TB, p *weirtest.Process) (peak, now float64) {
	tb.Helper()
	proc, err := procfs.NewProc(p.PID())
	if err != nil {
		tb.Fatal(err)
	}
	s, err := proc.NewStatus()
	if err != nil {
		tb.Fatal(err)
	}
	return float64(s.VmHWM), float64(s.VmRSS)
}
