package kafka

import (
	"crypto/rand"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const (
	checkInterval = time.Second

	// The reserve is a file that is deleted when another program fills the disk,
	// so that commits, status reports and a restart still find room.
	reserveFile = "weir-reserve"
	reserveSize = 2 << 20
)

// pressure is how short of room the disk is. Each level includes those before it.
type pressure int

const (
	roomy     pressure = iota
	warning            // `weir status` and an alert say so
	trimming           // datagrams that are already stored make room
	full               // collectors must wait, which leaves the rest to ClickHouse and commits
	exhausted          // nothing is written
)

// space is in bytes, and counts only what an ordinary user may take, as df does.
type space struct{ free, size int64 }

func (s space) trimBelow() int64 { return max(min(s.size/20, 5<<30), 2*s.fullBelow()) }
func (s space) fullBelow() int64 { return min(max(s.size/50, 2*reserveSize), 256<<20) }

func (s space) pressure() pressure {
	switch {
	case s.free < reserveSize/4:
		return exhausted
	case s.free < s.fullBelow():
		return full
	case s.free < s.trimBelow():
		return trimming
	case s.free < min(s.size*15/100, 20<<30):
		return warning
	}
	return roomy
}

func statDisk(dir string) (space, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return space{}, err
	}
	if fs.Blocks == 0 {
		return space{}, fmt.Errorf("the file system of %s does not tell its size", dir)
	}
	block := int64(fs.Bsize) //nolint:unconvert // its type differs by platform
	return space{free: int64(fs.Bavail) * block, size: int64(fs.Blocks-fs.Bfree+fs.Bavail) * block}, nil
}

// disk watches the room on the data folder's file system.
type disk struct {
	env     *stage.Env
	dir     string
	stat    func(dir string) (space, error)
	trimmed prometheus.Counter
	problem atomic.Pointer[status.Problem]
	reach   atomic.Pointer[time.Time] // of a replay; nil until a datagram is known to be gone

	// Only the broker's goroutine uses these.
	level    pressure
	reserved bool
	release  func()
}

func newDisk(env *stage.Env, dir string, stat func(string) (space, error)) *disk {
	d := &disk{env: env, dir: dir, stat: stat, release: func() {}}
	env.NewGaugeFunc("weir_disk_free_bytes", "Room on the disk of data_dir.", func() float64 {
		s, err := stat(dir)
		if err != nil {
			return math.NaN()
		}
		return float64(s.free)
	})
	env.NewGaugeFunc("weir_disk_pressure", "0 if data_dir has room, 1 if little, 2 while stored datagrams are trimmed, and 3 while new ones must wait.",
		func() float64 { return float64(min(d.pressure(), full)) })
	d.trimmed = env.NewCounter("weir_disk_trimmed_bytes_total", "Bytes of stored datagrams that were deleted before kafka.retention, to make room.")
	env.Status.Add(func(r *status.Report) {
		if p := d.problem.Load(); p != nil {
			r.Problems = append(r.Problems, *p)
		}
	})
	return d
}

// pressure asks the file system. If that cannot tell, writes are tried.
func (d *disk) pressure() pressure {
	s, err := d.stat(d.dir)
	if err != nil {
		return roomy
	}
	return s.pressure()
}

// refusals make kfake answer, before it tries a write that could fail, with an
// error that clients retry in order.
func (d *disk) refusals() []kfake.Fault {
	refuse := func(key kmsg.Key, topic string, from pressure, err *kerr.Error) kfake.Fault {
		return kfake.Fault{Keys: []kmsg.Key{key}, Topic: topic, Err: err, Count: -1,
			When: func(kmsg.Request) bool { return d.pressure() >= from }}
	}
	return []kfake.Fault{
		refuse(kmsg.Produce, schemas.TopicFlows, full, kerr.KafkaStorageError),
		refuse(kmsg.Produce, schemas.TopicBMP, full, kerr.KafkaStorageError),
		refuse(kmsg.Produce, "", exhausted, kerr.KafkaStorageError),
		refuse(kmsg.OffsetCommit, "", exhausted, kerr.CoordinatorNotAvailable),
	}
}

// check keeps the reserve, the readiness and the status in line with the disk.
func (d *disk) check() error {
	s, err := d.stat(d.dir)
	if err != nil {
		return err
	}
	level, was := s.pressure(), d.level
	d.level = level
	if level >= full {
		d.release = d.env.Ready.Hold("room on the disk of data_dir")
	} else {
		d.release()
	}
	if level == roomy {
		d.problem.Store(nil)
	} else {
		p := d.describe(s)
		if d.problem.Store(&p); level > was {
			d.env.Log.Warn("the disk of data_dir is short of room. "+p.What, "advice", p.Advice)
		}
	}
	switch {
	case level == exhausted:
		d.releaseReserve()
	case !d.reserved && s.free >= s.fullBelow()+2*reserveSize:
		filling := make([]byte, reserveSize)
		_, _ = rand.Read(filling) // so that no file system compresses it; it never fails
		err = os.WriteFile(filepath.Join(d.dir, reserveFile), filling, 0o600)
		d.reserved = err == nil
	}
	return err
}

func (d *disk) releaseReserve() {
	_ = os.Remove(filepath.Join(d.dir, reserveFile))
	d.reserved = false
}

func (d *disk) describe(s space) status.Problem {
	what := fmt.Sprintf("%s of %s are free. ", size(s.free), size(s.size))
	switch level := s.pressure(); {
	case level >= full:
		what += "Kafka takes no datagrams or routes, and collectors keep them until collect.buffer is full."
	case exportsFlows(d.env):
		what += fmt.Sprintf("Below %s, Kafka takes no more datagrams.", size(s.fullBelow()))
	case level == trimming:
		what += "Datagrams that are already stored are deleted to make room."
	default:
		what += fmt.Sprintf("Below %s, datagrams that are already stored will be deleted to make room.", size(s.trimBelow()))
	}
	if reach := d.reach.Load(); reach != nil {
		what += " A replay reaches back to " + reach.UTC().Format(time.DateTime) + " UTC."
	}
	return status.Problem{
		Subject: "disk of " + d.env.Config.DataDir,
		What:    what,
		Advice:  "Free or add room, or shorten kafka.retention or clickhouse.retention.flows with `weir migrate --delete-older-data`.",
	}
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
