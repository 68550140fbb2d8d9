package result

import (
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
	before := processTime()
	f()
	return processTime() - before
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
		slices.Sort(times[i])
		medians[i] = times[i][rounds/2]
	}
	return medians
}

func processTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		panic(err) // only a bad argument can cause it
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
