// Package detect_test plays floods from several routers to the real binary.
package detect_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const tick = 100 * time.Millisecond

// rig is a collector and its Kafka, with no worker and no ClickHouse.
type rig struct {
	*testing.T
	*weirtest.Site

	mu      sync.Mutex
	attacks map[string]*attack.Attack
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	broker := weirtest.Broker(t)
	site := weirtest.NewSite(t, "kafka.brokers="+broker.Address, "kafka.partitions=4", "worker.session_timeout=6s", "detect.host.pps=20k", "detect.quiet_time=5s",
		`enrich.networks.prefixes=[{prefix: 198.51.100.0/24, role: customer, name: acme}]`)
	site.Kafka = broker.Address
	site.Start("collect")
	client, err := kgo.NewClient(kgo.SeedBrokers(site.Kafka), kgo.ConsumeTopics(schemas.TopicAttacks), kgo.MetadataMinAge(tick), kgo.MetadataMaxAge(2*time.Second))
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{T: t, Site: site, attacks: map[string]*attack.Attack{}}
	r.background(func(ctx context.Context) {
		client.PollFetches(ctx).EachRecord(func(record *kgo.Record) {
			var entry struct{ Attack *attack.Attack }
			if json.Unmarshal(record.Value, &entry) == nil && entry.Attack != nil {
				r.mu.Lock()
				defer r.mu.Unlock()
				r.attacks[entry.Attack.ID] = entry.Attack
			}
		})
	})
	t.Cleanup(client.Close)
	return r
}

// background repeats some work until the returned function is called, or the test ends.
func (r *rig) background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			work(ctx)
		}
	})
	stop = func() { cancel(); running.Wait() }
	r.Cleanup(stop)
	return stop
}

// await waits until the stored attacks are as many as the checks, and each passes its own.
func (r *rig) await(checks map[string]func(*attack.Attack) bool) map[string]*attack.Attack {
	r.Helper()
	found := map[string]*attack.Attack{}
	weirtest.Eventually(r, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		var wrong []error
		for _, a := range r.attacks {
			if check := checks[a.Target.String()]; check == nil || !check(a) {
				wrong = append(wrong, fmt.Errorf("%v is %s, late %v, live %v, at %v pps, with the events %v", a.Target, a.State, a.Late, a.Live, a.PeakPPS, a.Events))
			}
			found[a.Target.String()] = a
		}
		if len(r.attacks) != len(checks) {
			wrong = append(wrong, fmt.Errorf("there are %d attacks, want %d", len(r.attacks), len(checks)))
		}
		return errors.Join(wrong...)
	})
	return found
}

// syns is the flows of the tick that ends at a time. Those of one part are the same on every router.
func syns(end time.Time, victim string, part byte, pps uint64) (flows []schemas.Flow) {
	for i := range 10 {
		n := end.UnixMilli()/100*10 + int64(i)
		f := schemas.Flow{
			SrcAddr: netip.AddrFrom4([4]byte{64 + part, byte(n >> 16), byte(n >> 8), byte(n)}), DstAddr: netip.MustParseAddr(victim),
			Proto: 6, TCPFlags: 2, SrcPort: 40000, DstPort: 443, InIf: 1, SrcAS: 64500 + uint32(part), SamplingRate: 1,
			Packets: pps / 100, Bytes: 60 * pps / 100, FlowStart: schemas.At(end.Add(-tick)), FlowEnd: schemas.At(end),
		}
		flows = append(flows, f)
	}
	return flows
}

// router sends a part of a flood, with its clock off by some time.
func (r *rig) router(addr string, protocol schemas.FlowType, skew time.Duration, victim string, part byte, pps uint64) (stop func()) {
	conn, encoder, next := weirtest.Dial(r, "udp", addr, r.Flows), flowgen.NewEncoder(protocol), time.Now().Truncate(tick)
	return r.background(func(context.Context) {
		next = next.Add(tick)
		time.Sleep(time.Until(next))
		flows := syns(next, victim, part, pps)
		for i := range flows {
			flows[i].FlowStart, flows[i].FlowEnd = flows[i].FlowStart.Add(skew), flows[i].FlowEnd.Add(skew)
		}
		for _, d := range encoder.Encode(time.Now().Add(skew), flows) { // the templates come only once
			_, _ = conn.Write(d) // a loss shows in the rates
		}
	})
}

func events(a *attack.Attack, what attack.EventType) int {
	return len(slices.DeleteFunc(slices.Clone(a.Events), func(e attack.Event) bool { return e.Type != what }))
}

func TestDetectSumsRoutersAndSurvivesFailover(t *testing.T) {
	const split, seenTwice = "198.51.100.7", "198.51.100.8"
	r := newRig(t)
	first := r.Start("detect")
	first.AwaitMetric(1, "weir_detect_active")
	second := r.Start("detect")

	r.router("127.0.0.5", schemas.IPFIX, 0, seenTwice, 9, 12_000)
	r.router("127.0.0.6", schemas.NetFlow9, 0, seenTwice, 9, 12_000)
	stops := []func(){
		r.router("127.0.0.2", schemas.IPFIX, 0, split, 1, 12_000),
		r.router("127.0.0.3", schemas.NetFlow9, time.Hour, split, 2, 12_000),
		r.router("127.0.0.4", schemas.NetFlow5, -7*time.Minute, split, 3, 12_000),
	}
	got := r.await(map[string]func(*attack.Attack) bool{split: func(a *attack.Attack) bool {
		return a.Live && len(a.Links) == 3 && math.Abs(a.PPS-36_000) < 6000
	}})[split]
	if got.Kind != attack.KindSYN || got.Customer != "acme" || len(got.SourceASes) != 3 {
		t.Errorf("got %+v", got)
	}
	first.AwaitMetric(1, "weir_attacks_active", `direction="inbound"`)
	if second.Metric("weir_detect_active") != 0 {
		t.Error("both detectors are active")
	}

	first.Kill()
	second.AwaitMetric(1, "weir_detect_active")
	tookOver := time.Now()
	r.await(map[string]func(*attack.Attack) bool{split: func(a *attack.Attack) bool { return a.Live && a.Seen.After(tookOver.Add(time.Second)) }})
	for _, stop := range stops {
		stop()
	}
	ended := r.await(map[string]func(*attack.Attack) bool{split: func(a *attack.Attack) bool { return a.State == attack.Ended }})[split]
	if ended.ID != got.ID || events(ended, attack.EventStart) != 1 || events(ended, attack.EventEnd) != 1 || second.Metric("weir_attacks_total") != 0 {
		t.Errorf("the attack %s ended as %s, with the events %v", got.ID, ended.ID, ended.Events)
	}
}

func TestDetectFindsBacklogsAndImportsLate(t *testing.T) {
	const recent, hourOld, imported = "198.51.100.1", "198.51.100.2", "198.51.100.3"
	r := newRig(t)
	// An hour ago, a collector received a flood that only three routers together make one. A capture has another.
	began := time.Now().Add(-time.Hour).Truncate(time.Second)
	var records []*kgo.Record
	var packets []pcapgen.Packet
	for part := range byte(3) {
		source, encoder := netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, part}), 2055), flowgen.NewEncoder(schemas.IPFIX)
		captured := flowgen.NewEncoder(schemas.NetFlow9)
		for at := began; at.Before(began.Add(90 * time.Second)); at = at.Add(tick) {
			for _, payload := range captured.Encode(at, syns(at, imported, part, 10_000)) {
				packets = append(packets, pcapgen.Packet{Time: at, Data: pcapgen.UDP(source, payload)})
			}
			for _, payload := range encoder.Encode(at, syns(at, hourOld, part, 10_000)) {
				d := schemas.Datagram{Time: schemas.At(at), Site: "default", Source: source, Payload: payload, Stream: 1, Sequence: uint64(len(records) + 1)}
				records = append(records, &kgo.Record{Topic: schemas.TopicFlows, Key: []byte{part}, Value: d.AppendRecord(nil), Timestamp: at})
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
	slices.SortStableFunc(packets, func(a, b pcapgen.Packet) int { return a.Time.Compare(b.Time) })
	producer, err := kgo.NewClient(kgo.SeedBrokers(r.Kafka))
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close()
	ctx, cancel := context.WithTimeout(t.Context(), weirtest.Timeout)
	defer cancel()
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		t.Fatal(err)
	}

	stop := r.router("127.0.0.2", schemas.IPFIX, 0, recent, 1, 500_000)
	time.Sleep(2 * time.Second)
	stop()

	late := func(a *attack.Attack) bool { return a.Late && !a.Live && a.State == attack.Ended && len(a.Events) == 2 }
	detector := r.Start("detect")
	got := r.await(map[string]func(*attack.Attack) bool{recent: late, hourOld: late})[hourOld]
	if math.Abs(got.PeakPPS-30_000) > 1000 || got.Start.Sub(began).Abs() > 2*time.Second || (got.End.Sub(began)-90*time.Second).Abs() > 2*time.Second {
		t.Errorf("the flood from %v was found as %v pps from %v to %v", began, got.PeakPPS, got.Start, got.End)
	}

	file := filepath.Join(t.TempDir(), "flood.pcap")
	if err := os.WriteFile(file, pcapgen.File(packets...), 0o600); err != nil {
		t.Fatal(err)
	}
	r.Site.Run("import", file)
	all := map[string]func(*attack.Attack) bool{recent: late, hourOld: late, imported: func(a *attack.Attack) bool { return late(a) && a.Imported }}
	if got := r.await(all)[imported]; math.Abs(got.PeakPPS-30_000) > 1000 || got.End.Sub(got.Start) < 88*time.Second {
		t.Errorf("the imported flood was found as %v pps from %v to %v", got.PeakPPS, got.Start, got.End)
	}

	// After a restart, only what is new is announced.
	if status := detector.Stop(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	detector = r.Start("detect")
	r.router("127.0.0.3", schemas.IPFIX, 0, "198.51.100.200", 1, 500_000)
	all["198.51.100.200"] = func(a *attack.Attack) bool { return a.Live }
	r.await(all)
	if n := strings.Count(detector.Log(), "an attack has started"); n > 1 {
		t.Errorf("the second detector announced %d attacks", n)
	}
}

func TestDetectTrustsOnlyTheSendersThatItsOwnConfigAllows(t *testing.T) {
	const reported, forged = "198.51.100.7", "198.51.100.8"
	r := newRig(t) // whose collector allows anyone
	detector := r.Start("detect", "--set", "collect.allow=127.0.0.2", "--set", "detect.mitigation.mode=automatic")
	detector.AwaitMetric(1, "weir_detect_active")
	r.router("127.0.0.3", schemas.IPFIX, 0, forged, 1, 500_000)
	r.router("127.0.0.2", schemas.IPFIX, 0, reported, 2, 500_000)
	r.await(map[string]func(*attack.Attack) bool{
		reported: func(a *attack.Attack) bool { return a.Live },
		forged:   func(a *attack.Attack) bool { return a.Late && !a.Live && a.Seen.Sub(a.Start) > 2*time.Second },
	})
	if rules := r.Site.Run("attacks", "rules", "--all"); !strings.Contains(rules, reported) || strings.Contains(rules, forged) {
		t.Errorf("the rules are:\n%s", rules)
	}
}
