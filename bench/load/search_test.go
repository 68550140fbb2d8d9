package load

import (
	"fmt"
	"math"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/bench/internal/result"
)

const (
	trialLength = 5 * time.Second
	// slack is how much later than at a gentle rate a trial's last record may
	// come. Both subjects have deep queues, so without that limit a short trial
	// would pass at rates that they cannot keep up.
	slack = trialLength / 10
	// precision ends the search: the rate that failed is within this of the one that passed.
	precision  = 1.1
	gentleRate = 10_000
	// stuckAfter is how long a topic may stand still before its missing records count as lost.
	stuckAfter = 3 * time.Second
)

// subject turns flows into records of a topic.
type subject struct {
	name   string
	broker *broker
	topic  string
	sender *isp.Sender
	pids   []int
	// withheld is how many flows it may keep back until more arrive.
	withheld int
	// delay is the longest that it holds a flow by design, when it keeps up.
	delay time.Duration
	// forks says that it does not wait for its children. Their time then stays in
	// no process's account, and shows only in the machine's.
	forks bool

	missing int // flows that earlier trials lost
}

// trial is what happened at one rate.
type trial struct {
	rate  float64
	flows int // that arrived
	lost  int
	lag   time.Duration // from the planned end of sending to the last record

	// Processor seconds of the subject, its broker, the sender, and all else on the machine.
	subject, broker, sender, others float64
	took                            time.Duration
}

func (t trial) perFlow(seconds float64) float64 { return seconds * 1e6 / float64(t.flows) }

// ceiling is the rate at which the trial's cost for each flow would fill the machine.
func (t trial) ceiling() float64 {
	return float64(runtime.NumCPU()) * 1e6 / t.perFlow(t.subject+t.broker+t.sender)
}

func (t trial) otherCores() float64 { return max(t.others/t.took.Seconds(), 0) }

func (s *subject) spent(b *testing.B) (t trial) {
	fs, err := procfs.NewDefaultFS()
	isp.Must(b, err)
	machine, err := fs.Stat()
	isp.Must(b, err)
	self, err := fs.Self()
	isp.Must(b, err)
	own, err := self.Stat()
	isp.Must(b, err)
	t.subject, t.broker, t.sender = result.TreeCPU(b, s.pids...), result.TreeCPU(b, s.broker.PID()), own.CPUTime()
	all, processes := machine.CPUTotal, result.TreeCPU(b, 0)
	t.others = processes + all.Steal - result.TreeCPU(b, os.Getpid())
	if s.forks {
		t.subject += all.User + all.Nice + all.System + all.SoftIRQ - processes
	}
	return t
}

func (s *subject) try(b *testing.B, rate float64, length time.Duration) trial {
	before, records, began := s.spent(b), s.broker.records(s.topic), time.Now()
	_, err := s.sender.Pace(rate, length)
	isp.Must(b, err)
	t := trial{rate: rate}
	var moved time.Time
	for arrived := -1; ; time.Sleep(20 * time.Millisecond) {
		if now := s.broker.records(s.topic); now > arrived {
			arrived, moved = now, time.Now()
		}
		t.flows, t.lost = arrived-records, s.sender.Sent.Flows-s.missing-arrived
		if t.lost <= s.withheld {
			// What an earlier trial gave up on may have come since, and must not hide a later loss.
			s.missing, t.lost = max(s.missing+min(t.lost, 0), 0), 0
			break
		}
		if time.Since(moved) > stuckAfter {
			s.missing += t.lost
			break
		}
	}
	if arrived := records + t.flows; arrived > s.sender.Sent.Flows || t.flows == 0 {
		b.Fatalf("%s has made %d records of %d flows, %d of them in this trial", s.name, arrived, s.sender.Sent.Flows, t.flows)
	}
	after := s.spent(b)
	t.lag, t.took = moved.Sub(began)-length, time.Since(began)
	t.subject, t.broker, t.sender, t.others = after.subject-before.subject, after.broker-before.broker, after.sender-before.sender, after.others-before.others
	fmt.Printf("%s at %.0f flows a second: %d lost, the last %.2f s late; µs a flow: %.1f, broker %.1f, sender %.1f; others took %.2f cores\n",
		s.name, rate, t.lost, t.lag.Seconds(), t.perFlow(t.subject), t.perFlow(t.broker), t.perFlow(t.sender), t.otherCores())
	return t
}

func (s *subject) passed(t trial) bool { return t.lost == 0 && t.lag <= s.delay+slack }

// search returns the fastest trial that passed, and a slightly faster one that failed.
func (s *subject) search(b *testing.B) (best, failed trial) {
	// The first guess comes from what a flow costs, which falls as the rate rises.
	rate := s.try(b, s.try(b, gentleRate, time.Second).ceiling()/2, 2*time.Second).ceiling() * 0.8
	for failed.rate == 0 || best.rate == 0 || failed.rate > best.rate*precision {
		if rate < gentleRate/10 {
			b.Fatalf("%s keeps up with no rate; is the machine busy?", s.name)
		}
		t := s.try(b, rate, trialLength)
		if s.passed(t) {
			best = t
		} else {
			failed = t
		}
		switch {
		case failed.rate == 0:
			rate *= 1.2
		case best.rate == 0: // go to about what it did deliver
			rate = min(rate/1.2, float64(t.flows)/(trialLength+max(t.lag-s.delay, 0)).Seconds())
		default:
			rate = math.Sqrt(best.rate * failed.rate)
		}
	}
	// One stall of the machine must not set the limit, so the failure has to repeat.
	for failed = s.try(b, failed.rate, trialLength); s.passed(failed); failed = s.try(b, best.rate*precision, trialLength) {
		best = failed
	}
	return best, failed
}
