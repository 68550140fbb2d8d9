package isp

import (
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// Datagram is an IPFIX message, and what it holds.
type Datagram struct {
	Payload []byte
	Flows   int
	Bytes   uint64 // the sum of its flows' counters
}

// Datagrams returns at least so many flows, in full datagrams, from the routers
// in turn. Each address is drawn evenly from all prefixes, so that no cache helps.
func Datagrams(prefixes []netip.Prefix, count int) []Datagram {
	const perDatagram4, perDatagram6 = 16, 11 // what fits 1,400 bytes
	rng, mix, now := rand.New(rand.NewPCG(1, 1)), flowgen.NewMix(1, prefixes), time.Now()
	v4 := slices.DeleteFunc(slices.Clone(prefixes), func(p netip.Prefix) bool { return p.Addr().Is6() })
	v6 := slices.DeleteFunc(slices.Clone(prefixes), func(p netip.Prefix) bool { return p.Addr().Is4() })
	encoder := flowgen.NewEncoder(schemas.IPFIX)
	encoder.Templates(now)
	var all []Datagram
	var flows []schemas.Flow
	for count > 0 || len(all)%Routers != 0 {
		hop, hop6 := Router(len(all) % Routers).NextHops()
		d, family := Datagram{Flows: perDatagram4}, v4
		if rng.IntN(len(prefixes)) < len(v6) {
			d.Flows, family, hop = perDatagram6, v6, hop6
		}
		for flows = flows[:0]; len(flows) < d.Flows; {
			src, dst := family[rng.IntN(len(family))], family[rng.IntN(len(family))]
			f := mix.Between(now, src, dst, true)
			f.SrcAddr, f.DstAddr, f.NextHop = routegen.RandomAddr(rng, src), routegen.RandomAddr(rng, dst), hop
			f.InIf, f.OutIf, f.SamplingRate = 1+rng.Uint32N(Interfaces), 1+rng.Uint32N(Interfaces), 1000
			flows, d.Bytes = append(flows, f), d.Bytes+f.Bytes
		}
		d.Payload = encoder.Encode(now, flows)[0]
		all, count = append(all, d), count-d.Flows
	}
	return all
}

// Templates returns the message that defines the records of Datagrams.
func Templates() []byte { return flowgen.NewEncoder(schemas.IPFIX).Templates(time.Now())[0] }

// Totals is what a Sender has sent.
type Totals struct {
	Datagrams, Flows int
	Bytes            uint64
}

// Sender sends datagrams over and over, from its exporters in turn.
type Sender struct {
	Sent Totals

	conns     []net.Conn
	sequences []uint32
	datagrams []Datagram
	next      int
	buf       []byte
}

// NewSender sends each exporter's templates, once. Unless the exporters are a multiple
// of Routers, some flows name another router's next hop.
func NewSender(tb testing.TB, address string, exporters int, datagrams []Datagram) *Sender {
	tb.Helper()
	s := &Sender{datagrams: datagrams, sequences: make([]uint32, exporters), Sent: Totals{Datagrams: exporters}}
	for i := range exporters {
		s.conns = append(s.conns, weirtest.Dial(tb, "udp", Router(i%Routers).Exporter(i/Routers).String(), address))
		weirtest.Send(tb, s.conns[i], Templates())
	}
	return s
}

// Send sends at least so many flows, at once.
func (s *Sender) Send(flows int) error {
	now := uint32(time.Now().Unix())
	for end := s.Sent.Flows + flows; s.Sent.Flows < end; s.next++ {
		d, r := &s.datagrams[s.next%len(s.datagrams)], s.next%len(s.conns)
		s.buf = append(s.buf[:0], d.Payload...)
		binary.BigEndian.PutUint32(s.buf[4:], now)
		binary.BigEndian.PutUint32(s.buf[8:], s.sequences[r])
		if _, err := s.conns[r].Write(s.buf); err != nil {
			return err
		}
		s.sequences[r] += uint32(d.Flows)
		s.Sent = Totals{s.Sent.Datagrams + 1, s.Sent.Flows + d.Flows, s.Sent.Bytes + d.Bytes}
	}
	return nil
}

// Fill sends flows as fast as a collector puts them in Kafka, and waits for the
// last. UDP would not tell it to slow down, so it watches the collector's count.
func (s *Sender) Fill(tb testing.TB, collector *weirtest.Process, flows int) {
	tb.Helper()
	const window = 1500 // datagrams, which a socket's buffer holds
	const metric, topic = "weir_collect_stored_records_total", `topic="weir.flows"`
	inKafka := 0
	for end := s.Sent.Flows + flows; s.Sent.Flows < end; {
		for began := time.Now(); s.Sent.Datagrams > inKafka+window; time.Sleep(time.Millisecond) {
			if inKafka = int(collector.Metric(metric, topic)); time.Since(began) > weirtest.Timeout {
				tb.Fatalf("%d of %d datagrams reached Kafka", inKafka, s.Sent.Datagrams)
			}
		}
		Must(tb, s.Send(min(1000, end-s.Sent.Flows)))
	}
	collector.AwaitMetric(float64(s.Sent.Datagrams), metric, topic)
}

// Pace sends flows at an even rate for a time. It returns how long that took,
// which is longer if the machine could not keep the rate.
func (s *Sender) Pace(rate float64, length time.Duration) (time.Duration, error) {
	// Slow senders wake less often, so that their own cost stays small.
	tick := time.NewTicker(min(max(time.Duration(200/rate*1e9), time.Millisecond), 50*time.Millisecond))
	defer tick.Stop()
	began, before := time.Now(), s.Sent.Flows
	for elapsed := time.Duration(0); elapsed < length; {
		<-tick.C
		elapsed = min(time.Since(began), length)
		if err := s.Send(before + int(rate*elapsed.Seconds()) - s.Sent.Flows); err != nil {
			return 0, err
		}
	}
	return time.Since(began), nil
}
