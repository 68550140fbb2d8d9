package result

import (
	"cmp"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// CPU returns the processor time that the whole process, garbage collector
// included, spends while f runs. Unlike wall time, it hardly changes when other
// programs are busy.
func CPU(f func()) time.Duration {
	runtime.GC()
	before := OwnCPU()
	f()
	return OwnCPU() - before
}

// Compare runs the functions in turn, round after round, so that a drift in the
// machine's speed touches all alike. It returns each one's median CPU time.
func Compare(rounds int, fs ...func()) []time.Duration {
	times := make([][]time.Duration, len(fs))
	for range rounds {
		for i, f := range fs {
			times[i] = append(times[i], CPU(f))
		}
	}
	medians := make([]time.Duration, len(fs))
	for i := range times {
		medians[i] = Median(times[i])
	}
	return medians
}

// Median returns the middle value, or the higher of the middle two.
func Median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// OwnCPU returns the processor time that this process has spent.
func OwnCPU() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err) // only a bad argument can cause it
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
