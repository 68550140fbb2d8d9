//go:build suite

package faults

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// TestExactlyOnce runs the faults one after another on one deployment, with
// flows arriving throughout, and audits every flow after each.
func TestExactlyOnce(t *testing.T) {
	r := newRig(t)
	for _, tc := range []struct {
		name  string
		fault func(*testing.T, *rig)
		quiet bool // the fault sends its own flows
	}{
		{name: "workers killed at random", fault: killAtRandom},
		{name: "crash before the declaring commit", fault: crashBeforeDeclaring},
		{name: "crash after the declaring commit", fault: crashAt(beforeQuery)},
		{name: "crash during the insert", fault: crashAt(midData)},
		{name: "crash after the insert", fault: crashAt(beforeReply)},
		{name: "crash while the next batch is decoded", fault: crashWhileOverlapping},
		{name: "the insert's reply is lost", fault: loseReply},
		{name: "a worker is paused past its session", fault: pauseWorker},
		{name: "one, four, one workers", fault: scale},
		{name: "ClickHouse is killed and stays away", fault: killClickHouse},
		{name: "ClickHouse refuses a batch for good", fault: refuseBatch},
		{name: "the group's offsets expire", fault: expireOffsets},
		{name: "the group's offsets go back", fault: rewindOffsets},
		{name: "they go back over half an insert", fault: rewindOverHalfInsert},
		{name: "Kafka is killed", fault: killKafka},
		{name: "Kafka stays away past the buffer", fault: overflowBuffer, quiet: true},
		{name: "retention removes unread flows", fault: removeUnread, quiet: true},
	} {
		passed := t.Run(tc.name, func(t *testing.T) {
			if tc.quiet {
				tc.fault(t, r)
			} else {
				r.during(func() { tc.fault(t, r) })
			}
			if found := r.awaitAndAudit(t); found != (findings{}) {
				t.Fatalf("of %d flows: %+v", r.sent, found)
			}
		})
		if !passed {
			return
		}
	}
	t.Logf("%d flows, each stored once", r.sent)

	t.Run("the audit finds a row that was added to one rollup", func(t *testing.T) {
		r.site.Run("query", "INSERT INTO flows_5m (time, bytes, packets, flows) SELECT now(), 1, 1, 1")
		if found := r.awaitAndAudit(t); found != (findings{RollupsOff: 4}) { // flows_5m and its three projections
			t.Errorf("it found %+v", found)
		}
	})
	t.Run("without the token the audit finds duplicates", func(t *testing.T) {
		r.proxy.spoilTokens.Store(true)
		r.during(func() { pauseWorker(t, r) })
		if found := r.awaitAndAudit(t); found.Duplicates == 0 {
			t.Errorf("it found %+v", found)
		}
	})
}

// killAtRandom aims most kills at an insert, where the protocol has most to lose.
func killAtRandom(t *testing.T, r *rig) {
	rng := rand.New(rand.NewPCG(seed(), 4))
	var commits kadm.Offsets
	for n := 1; n <= kills(); n++ {
		switch rng.IntN(5) {
		case 0: // while it starts, or takes over
			time.Sleep(time.Duration(rng.IntN(300)) * time.Millisecond)
		case 1: // once it is past the ranges that it inherited
			r.proxy.awaitInserts(t, 6)
			fallthrough
		default:
			r.proxy.awaitInserts(t, 1)
			time.Sleep(time.Duration(rng.IntN(60_000)) * time.Microsecond)
		}
		r.worker.Kill()
		r.evictMembers(t)
		r.reroute(r.collector)
		switch n % 20 {
		case 15:
			commits = r.commits(t)
		case 0:
			r.commit(t, commits)
		}
		r.worker = r.launchWorker()
		if n%100 == 0 {
			t.Logf("%d kills", n)
		}
	}
	r.proxy.awaitInserts(t, 1)
	r.awaitPassing(t)
	t.Logf("%d workers were killed", kills())
}

func rewindOffsets(t *testing.T, r *rig) {
	r.awaitPassing(t)
	old := r.commits(t)
	r.proxy.awaitInserts(t, 2)
	r.awaitPassing(t)
	r.worker.Kill()
	r.restartAt(t, old)
}

// rewindOverHalfInsert loses the declaration of ranges that one rollup has refused.
func rewindOverHalfInsert(t *testing.T, r *rig) {
	old := r.commits(t)
	r.site.Run("query", "ALTER TABLE flows_5m ADD CONSTRAINT no_rows CHECK flows = 0")
	r.awaitStatus(t, "problems", "no_rows")
	r.worker.Kill()
	if found := audit(t, r.site, 0); found.RollupsOff == 0 {
		t.Fatal("the insert reached no table")
	}
	r.site.Run("query", "ALTER TABLE flows_5m DROP CONSTRAINT no_rows")
	r.restartAt(t, old)
}

func (r *rig) restartAt(t *testing.T, commits kadm.Offsets) {
	r.evictMembers(t)
	r.commit(t, commits)
	r.worker = r.startWorker()
	awaitLog(t, r.worker, "behind ClickHouse")
}

func crashBeforeDeclaring(t *testing.T, r *rig) {
	r.worker.Stop()
	r.worker = r.startWorker("--set", "worker.batch_interval=1h")
	awaitRise(t, r.worker, "weir_enrich_flows_total")
	if stored := r.worker.Metric("weir_worker_stored_flows_total"); stored != 0 {
		t.Fatalf("the worker has stored %v flows already", stored)
	}
	r.worker.Kill()
	r.evictMembers(t)
	r.worker = r.startWorker()
}

func crashAt(at step) func(*testing.T, *rig) {
	return func(t *testing.T, r *rig) {
		r.proxy.catch(t, at, r.worker.Kill)
		r.evictMembers(t)
		r.worker = r.startWorker()
		awaitUncertain(t, r.worker, 0)
	}
}

// crashWhileOverlapping lets each datagram fill a batch, so that inserts run in the background.
func crashWhileOverlapping(t *testing.T, r *rig) {
	for _, at := range []step{midData, beforeReply} {
		r.worker.Stop()
		r.worker = r.startWorker("--set", "worker.batch_rows=1")
		r.proxy.awaitInserts(t, 12) // past each partition's first, after which it saves a checkpoint
		crashAt(at)(t, r)
	}
}

// awaitUncertain shows that the fault hit: a worker had to check a batch against ClickHouse.
func awaitUncertain(t *testing.T, worker *weirtest.Process, before float64) {
	t.Helper()
	weirtest.Eventually(t, func() error {
		if n := worker.Metric("weir_worker_uncertain_inserts_total"); n <= before {
			return fmt.Errorf("the worker has checked %v batches", n)
		}
		return nil
	})
}

func loseReply(t *testing.T, r *rig) {
	before := r.worker.Metric("weir_worker_uncertain_inserts_total")
	r.proxy.catch(t, beforeReply, func() {})
	awaitUncertain(t, r.worker, before)
}

// pauseWorker stops a worker with a block on the wire. The block arrives after
// another worker has stored the same range and gone on.
func pauseWorker(t *testing.T, r *rig) {
	paused := r.worker
	r.proxy.catch(t, beforeData, func() {
		paused.Signal(syscall.SIGSTOP)
		r.worker = r.startWorker()
		awaitUncertain(t, r.worker, 0)
		r.awaitPassing(t)
	})
	paused.Signal(syscall.SIGCONT)
	paused.AwaitMetric(2, "weir_worker_partitions")
	r.awaitPassing(t)
	if status := paused.Stop(); status != 0 {
		t.Errorf("the worker that was paused ended with status %d", status)
	}
}

// awaitPassing waits until the workers have acknowledged what Kafka holds now.
func (r *rig) awaitPassing(t *testing.T) {
	t.Helper()
	ends, err := r.admin.ListEndOffsets(t.Context(), schemas.TopicFlows)
	if err != nil {
		t.Fatal(err)
	}
	weirtest.Eventually(t, func() error {
		committed, err := r.admin.FetchOffsets(t.Context(), workerGroup)
		for partition, end := range ends[schemas.TopicFlows] {
			if at, _ := committed.Lookup(schemas.TopicFlows, partition); at.At < end.Offset {
				return fmt.Errorf("partition %d is at %d of %d", partition, at.At, end.Offset)
			}
		}
		return err
	})
}

func scale(t *testing.T, r *rig) {
	others := []*weirtest.Process{r.startWorker(), r.startWorker(), r.startWorker()}
	for _, worker := range append(others, r.worker) {
		worker.AwaitMetric(1, "weir_worker_partitions")
	}
	r.awaitPassing(t)
	for _, worker := range others {
		if status := worker.Stop(); status != 0 {
			t.Errorf("a worker ended with status %d", status)
		}
	}
	r.worker.AwaitMetric(4, "weir_worker_partitions")
}

func killClickHouse(t *testing.T, r *rig) {
	away := 3 * time.Second
	if long {
		away = time.Minute
	}
	r.proxy.catch(t, beforeData, r.clickhouse.Kill)
	r.awaitStatus(t, "problems", "Waiting for ClickHouse")
	taken, memory := r.worker.Metric("weir_enrich_flows_total"), r.worker.Metric("process_resident_memory_bytes")
	for range 3 {
		r.reroute(r.collector)
		time.Sleep(away / 3)
	}
	if now := r.worker.Metric("weir_enrich_flows_total"); now != taken {
		t.Errorf("the worker took %v more flows into memory while ClickHouse was away", now-taken)
	}
	t.Logf("the worker's memory went from %.0f to %.0f MB in %v", memory/1e6, r.worker.Metric("process_resident_memory_bytes")/1e6, away)
	r.clickhouse = r.site.Start("engine", "clickhouse")
}

func refuseBatch(t *testing.T, r *rig) {
	r.site.Run("query", "ALTER TABLE flows ADD CONSTRAINT no_https CHECK dst_port != 443")
	r.awaitStatus(t, "problems", "no_https")
	r.site.Run("query", "ALTER TABLE flows DROP CONSTRAINT no_https")
}

func expireOffsets(t *testing.T, r *rig) {
	r.awaitPassing(t)
	r.worker.Stop()
	if _, err := r.admin.DeleteGroup(t.Context(), workerGroup); err != nil {
		t.Fatal(err)
	}
	r.worker = r.startWorker()
	awaitProgress(t, r.worker)
}

func killKafka(t *testing.T, r *rig) {
	awaitProgress(t, r.worker)
	r.kafka.Kill()
	r.reroute(r.collector)
	time.Sleep(2 * time.Second)
	r.kafka.Restart()
	awaitProgress(t, r.worker)
}

// overflowBuffer sends one flow a datagram, so the last ones are those dropped.
func overflowBuffer(t *testing.T, r *rig) {
	r.kafka.Kill()
	for range 50 {
		for range 15 {
			r.send(1)
		}
		r.collector.AwaitMetric(float64(r.datagrams), "weir_collect_datagrams_total")
	}
	r.dropped = int(r.collector.Metric("weir_dropped_total", `reason="buffer_full"`))
	if r.dropped == 0 {
		t.Fatal("4,500 datagrams fit a buffer of 8 MiB")
	}
	r.sent -= uint64(r.dropped)
	r.kafka.Restart()
	t.Logf("%d of 4500 datagrams were dropped, and counted", r.dropped)
}

func removeUnread(t *testing.T, r *rig) {
	r.worker.Stop()
	sent, datagrams := r.sent, r.datagrams
	r.send(5)
	r.awaitCollected()
	ends, err := r.admin.ListEndOffsets(t.Context(), schemas.TopicFlows)
	if err != nil {
		t.Fatal(err)
	}
	removed := r.datagrams - datagrams
	r.sent = sent // the next flows take the numbers of those removed
	r.send(5)
	r.awaitCollected()
	if _, err := r.admin.DeleteRecords(t.Context(), ends.Offsets()); err != nil {
		t.Fatal(err)
	}
	r.worker = r.startWorker()
	r.worker.AwaitMetric(float64(removed), "weir_dropped_total", `reason="retention"`)
	r.awaitStatus(t, "drops", "retention")
	awaitIdle(t, r.site)
	if !strings.Contains(r.worker.Log(), "FLOWS LOST") {
		t.Error("the log does not show the loss")
	}
}

// tear leaves the files of the embedded broker as a write that was cut short does.
func tear(t *testing.T, site *weirtest.Site, rng *rand.Rand) {
	t.Helper()
	var torn []string
	err := filepath.WalkDir(filepath.Join(site.DataDir, "kafka"), func(path string, _ fs.DirEntry, err error) error {
		if ext := filepath.Ext(path); err != nil || ext != ".log" && ext != ".dat" {
			return err
		}
		content, err := os.ReadFile(path)
		for range 37 {
			content = append(content, byte(rng.Uint32()))
		}
		torn = append(torn, filepath.Base(path))
		return errors.Join(err, os.WriteFile(path, content, 0o600))
	})
	if err != nil || !slices.Contains(torn, "groups.log") || len(torn) < 5 {
		t.Fatalf("tore only %v: %v", torn, err)
	}
}

// TestKillWeirUp kills the one process that holds Kafka, ClickHouse and every stage.
// The broker finds its files torn, and at the last start its commits gone.
func TestKillWeirUp(t *testing.T) {
	site := weirtest.NewSite(t, "worker.route_wait=1m")
	up := site.Start("up")
	tr := newTraffic(t, site)
	tr.reroute(up)
	up.AwaitMetric(0, "weir_collect_buffer_used_ratio")
	rounds, rng := 3, rand.New(rand.NewPCG(seed(), 5))
	if long {
		rounds = 10
	}
	for round := range rounds {
		sendTemplate := tr.sendEarly()
		for range 10 {
			tr.send(15)
			time.Sleep(time.Duration(rng.IntN(80)) * time.Millisecond)
		}
		tr.awaitStored(up)
		up.Kill()
		if tear(t, site, rng); round == rounds-1 {
			if err := os.Truncate(filepath.Join(site.DataDir, "kafka", "groups.log"), 0); err != nil {
				t.Fatal(err)
			}
		}
		up, tr.datagrams = site.Start("up"), 0
		sendTemplate()
	}
	tr.awaitStored(up)
	tr.expectExactlyOnce(t)
}
