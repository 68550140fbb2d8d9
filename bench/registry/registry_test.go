// Package registry_test measures how the registry takes a fleet that registers at once.
package registry_test

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
)

const (
	atOnce      = 1000
	connections = 16
	// One round is too noisy to compare with another, so the registry's whole run is repeated.
	repeats = 7
)

var rounds = flag.Int("rounds", 30, "rounds of 1,000 registrations")

// round releases its registrations together, and times each from that moment.
func (s *system) round(b *testing.B) {
	took, first := make([]time.Duration, atOnce), len(s.client)*atOnce
	var start time.Time
	var g errgroup.Group
	gate := make(chan struct{})
	for i := range took {
		g.Go(func() error {
			<-gate
			err := s.register(b.Context(), first+i)
			took[i] = time.Since(start)
			return err
		})
	}
	runtime.GC()
	start = time.Now()
	close(gate)
	isp.Must(b, g.Wait())
	s.client = append(s.client, took)
	if s.timings != nil {
		s.server = append(s.server, s.timings(b))
	}
}

// finish checks that every node is there, and stops the system.
func (s *system) finish(b *testing.B) {
	n, err := s.count(b.Context())
	if want := len(s.client) * atOnce; err != nil || n != want {
		b.Fatalf("%d nodes are registered, want %d: %v", n, want, err)
	}
	s.stop()
}

// percentile is in milliseconds, over all the rounds given.
func percentile(p int, rounds ...[]time.Duration) float64 {
	all := slices.Concat(rounds...)
	slices.Sort(all)
	return all[(len(all)*p+99)/100-1].Seconds() * 1000
}

func summary(rounds [][]time.Duration) string {
	return fmt.Sprintf("p50 %.1f, p90 %.1f, p95 %.1f, p99 %.1f ms",
		percentile(50, rounds...), percentile(90, rounds...), percentile(95, rounds...), percentile(99, rounds...))
}

func BenchmarkFleet(b *testing.B) {
	weir, serial, etcd := startRegistry(b, 0), startRegistry(b, 1), startEtcd(b)
	for range *rounds { // in turn, so that a drift in the machine's speed touches all alike
		weir.round(b)
		serial.round(b)
		etcd.round(b)
	}
	for _, s := range []*system{weir, serial, etcd} {
		s.finish(b)
	}
	var slowest []string // one slow round is enough to set the p99 of all thirty
	for _, round := range weir.server {
		slowest = append(slowest, fmt.Sprintf("%.0f", percentile(99, round)))
	}
	b.Log("Weir's server-side p99 by round, in ms:", slowest)
	result.AtLeast(b, "registry: server-side p99, times better than one transaction in flight",
		percentile(99, serial.server...)/percentile(99, weir.server...), 15,
		"Weir %s; one in flight %s", summary(weir.server), summary(serial.server))
	result.AtLeast(b, "registry: client-side p99, times better than etcd",
		percentile(99, etcd.client...)/percentile(99, weir.client...), 3,
		"Weir %s; etcd %s; one in flight %s", summary(weir.client), summary(etcd.client), summary(serial.client))
}

func BenchmarkGrowth(b *testing.B) {
	var first, last []float64
	for range repeats {
		s := startRegistry(b, 0)
		for range *rounds {
			s.round(b)
		}
		s.finish(b)
		first, last = append(first, percentile(99, s.client[0])), append(last, percentile(99, s.client[*rounds-1]))
	}
	result.AtMost(b, fmt.Sprintf("registry: client-side p99 of round %d over round 1", *rounds), result.Median(last)/result.Median(first), 1.5,
		"%.1f ms and %.1f ms, each the median of %d runs", result.Median(last), result.Median(first), repeats)
}
