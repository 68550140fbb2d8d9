//go:build suite

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// movingSite is a deployment whose embedded broker is replaced under it.
type movingSite struct {
	*traffic
	kafka                     *weirtest.Site
	broker, collector, worker *weirtest.Process
}

// TestChangedTopic gives the workers the same records under other topic ids and
// offsets, and other records under the same. Each time, some are not yet stored.
func TestChangedTopic(t *testing.T) {
	site := weirtest.NewSite(t, "kafka.partitions=2", "worker.route_wait=1m")
	site.Start("engine", "clickhouse")
	m := &movingSite{kafka: weirtest.NewSite(t)}
	m.broker = m.kafka.Start("engine", "kafka")
	site.Set("kafka.brokers=" + m.kafka.Kafka)
	m.collector, m.worker = site.Start("collect"), site.Start("enrich")
	m.traffic = newTraffic(t, site)
	m.reroute(m.collector)
	m.send(15)
	site.Await("SELECT count() FROM routes WHERE action = 'announce'", "6")
	m.expect(t)

	step := func(name string, run func(t *testing.T)) {
		if !t.Run(name, run) {
			t.FailNow()
		}
	}
	// Processes belong to the whole test, so each step starts them through the site.
	step("a new id, with the same offsets and commits", func(st *testing.T) {
		m.mirror(t, true, schemas.TopicFlows, func(*kgo.Record) bool { return true })
		m.expect(st)
	})
	step("a new id, and no commits", func(st *testing.T) {
		m.mirror(t, false, schemas.TopicFlows, func(*kgo.Record) bool { return true })
		m.expect(st)
		site.Run("replay", "--from", "-1h")
		m.expectExactlyOnce(st)
	})
	step("shifted offsets, without the templates", func(st *testing.T) {
		m.mirror(t, false, schemas.TopicFlows, func(r *kgo.Record) bool { return r.Offset >= 3 })
		m.expect(st)
	})
	step("the broker goes back to a backup", func(st *testing.T) {
		backup, folder := t.TempDir(), filepath.Join(m.kafka.DataDir, "kafka")
		m.restart(func() { check(st, os.CopyFS(backup, os.DirFS(folder))) })
		m.expect(st)
		m.restart(func() {
			check(st, os.RemoveAll(folder))
			check(st, os.CopyFS(folder, os.DirFS(backup)))
		})
		m.expect(st)
		awaitLog(st, m.worker, "Kafka has lost the end")
	})
	step("other partitions", func(st *testing.T) {
		for _, r := range m.routers { // for both partitions, since no checkpoint will fit
			m.write(r, r.encoder.Templates(time.Now()))
		}
		m.mirror(t, false, schemas.TopicFlows, func(r *kgo.Record) bool {
			r.Partition = 1 - r.Partition
			return true
		})
		var commands [][]string
		weirtest.Eventually(st, func() (err error) {
			if commands, err = advisedResumes(site); err == nil && len(commands) != 2 {
				return fmt.Errorf("the advice is %v", commands)
			}
			return err
		})
		for _, command := range commands {
			st.Log(site.Run(command...))
		}
		for _, r := range m.routers {
			m.write(r, r.encoder.Templates(time.Now()))
		}
		m.expect(st)
	})
	step("routes in other partitions", func(st *testing.T) {
		m.mirror(t, false, schemas.TopicBMP, func(r *kgo.Record) bool {
			r.Partition ^= 1
			return true
		})
		for i := range m.routers {
			weirtest.Send(st, weirtest.OpenBMP(t, fmt.Sprint("127.0.0.", 2+i), site.BMP), weirtest.Announcement(999))
		}
		resumed := 0
		weirtest.Eventually(st, func() error {
			commands, err := advisedResumes(site)
			for _, command := range commands {
				if slices.Contains(command, schemas.TopicBMP) {
					site.Run(command...)
					resumed++
				}
			}
			if got := site.Query("SELECT countIf(has(as_path, 999)), count() FROM routes WHERE action = 'announce'"); got != "6\t12" || resumed == 0 {
				return fmt.Errorf("after %d commands, the new and all announcements are %q: %w", resumed, got, err)
			}
			return nil
		})
	})
}

// advisedResumes returns the `weir resume` commands that the status gives.
func advisedResumes(site *weirtest.Site) (commands [][]string, err error) {
	o, err := overview(site)
	for _, p := range o.Problems {
		if found := regexp.MustCompile("`weir (resume [^`]+)`").FindStringSubmatch(p.Advice); found != nil {
			commands = append(commands, strings.Fields(found[1]))
		}
	}
	return commands, err
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect sends more flows, and then finds each flow and each route once.
func (m *movingSite) expect(t *testing.T) {
	t.Helper()
	m.send(15)
	m.awaitStored(m.collector)
	m.expectExactlyOnce(t)
	if n := m.site.Query("SELECT count() FROM routes WHERE action = 'announce'"); n != "6" {
		t.Fatalf("the history has %s announcements, want 6", n)
	}
}

// restart stops everything but ClickHouse for a change. Flows arrive before the worker is back.
func (m *movingSite) restart(change func()) {
	m.worker.Stop()
	m.collector.Stop()
	m.broker.Stop()
	change()
	m.broker = m.kafka.Start("engine", "kafka")
	m.startStages()
}

func (m *movingSite) startStages() {
	m.collector, m.datagrams = m.site.Start("collect"), 0
	for range 4 {
		m.send(15)
	}
	m.awaitStored(m.collector)
	m.worker = m.site.Start("enrich")
}

// mirror moves the site to a copy of its topics on a new broker. Edit may change
// a record of one topic, or leave it out.
func (m *movingSite) mirror(t *testing.T, commits bool, edited string, edit func(*kgo.Record) bool) {
	m.worker.Stop()
	m.send(15)
	m.awaitStored(m.collector)
	m.collector.Stop()
	next := weirtest.NewSite(t)
	broker := next.Start("engine", "kafka")
	topics := []string{schemas.TopicFlows, schemas.TopicBMP, schemas.TopicState}
	from, err := kgo.NewClient(kgo.SeedBrokers(m.kafka.Kafka), kgo.ConsumeTopics(topics...))
	check(t, err)
	defer from.Close()
	to, err := kgo.NewClient(kgo.SeedBrokers(next.Kafka), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	check(t, err)
	defer to.Close()
	ends, err := kadm.NewClient(from).ListEndOffsets(t.Context(), topics...)
	check(t, err)
	var left int64
	for topic, partitions := range ends {
		_, err := kadm.NewClient(to).CreateTopic(t.Context(), int32(len(partitions)), 1, nil, topic)
		check(t, err)
		for _, end := range partitions {
			left += end.Offset
		}
	}
	for left > 0 {
		var copies []*kgo.Record
		for r := range from.PollFetches(t.Context()).RecordsAll() {
			if left--; r.Topic != edited || edit(r) {
				copies = append(copies, &kgo.Record{Topic: r.Topic, Partition: r.Partition, Key: r.Key, Value: r.Value, Timestamp: r.Timestamp})
			}
		}
		check(t, to.ProduceSync(t.Context(), copies...).FirstErr())
	}
	if commits {
		committed, err := kadm.NewClient(from).FetchOffsets(t.Context(), workerGroup)
		check(t, err)
		check(t, kadm.NewClient(to).CommitAllOffsets(t.Context(), workerGroup, committed.Offsets()))
	}
	m.broker.Stop()
	m.kafka, m.broker = next, broker
	m.site.Set("kafka.brokers=" + next.Kafka)
	m.startStages()
}
