package formats

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const (
	billedRouter, polledRouter = "192.0.2.2", "192.0.2.3"

	billedCapture = "billed.pcap"
)

// past is when the frozen bill, counters and captured floods begin. It is fixed, so that a test can ask for it.
var past = time.Date(2024, time.January, 8, 12, 0, 0, 0, time.UTC)

// inPast adds the flags for the ten minutes from past.
func inPast(args ...string) []string {
	return append(args, "--from", fmt.Sprint(past.Unix()), "--to", fmt.Sprint(past.Unix()+600))
}

// reading is of port 1, which has carried frames of 1,018 bytes each way.
func reading(at time.Time, frames uint64) []schemas.CounterReading {
	counts := schemas.Counts{Octets: frames * 1018, Packets: frames}
	return []schemas.CounterReading{{Name: "et-1", CounterValues: schemas.CounterValues{
		Time: schemas.At(at), Index: 1, Type: 6, Speed: 1000, In: counts, Out: counts,
	}}}
}

// importCapture imports a file of the deployment's folder, in which a router sends the datagrams of each step.
func (s site) importCapture(name, router string, from, to time.Time, step time.Duration, datagrams func(time.Time) [][]byte) {
	var packets []pcapgen.Packet
	for at := from; at.Before(to); at = at.Add(step) {
		for _, d := range datagrams(at) {
			packets = append(packets, pcapgen.Packet{Time: at, Data: pcapgen.UDP(netip.MustParseAddrPort(router+":5000"), d)})
		}
	}
	must(s.t, os.WriteFile(s.path(name), pcapgen.File(packets...), 0o600))
	s.run("import", "--keep-time", "--force", s.path(name)) // the floods share a router and a time
}

// closeBill has a running worker store the flows, counters and health of a port with 50 Mbit/s
// each way, and closes its bill. No config that is frozen has the account.
func closeBill(t *testing.T, core site) {
	const perMinute = 375_000 // packets
	agent, first := flowgen.NewEncoder(schemas.SFlow5), past.Add(-5*time.Minute)
	agent.Agent = netip.MustParseAddr(billedRouter)
	flow := func(in, out uint32) schemas.Flow {
		return schemas.Flow{
			InIf: in, OutIf: out, Bytes: 1018, Packets: 1, SamplingRate: perMinute, Proto: 17, EType: 0x800,
			SrcAddr: netip.MustParseAddr("10.0.0.1"), DstAddr: netip.MustParseAddr("10.0.0.2"),
		}
	}
	core.importCapture(billedCapture, billedRouter, first, past.Add(15*time.Minute), time.Minute, func(at time.Time) [][]byte {
		counters := agent.Counters(at, reading(at, uint64(at.Sub(first)/time.Minute)*perMinute))
		return append(counters, agent.Encode(at, []schemas.Flow{flow(1, 2), flow(2, 1)})...)
	})
	core.Await("SELECT (SELECT count() FROM flows), (SELECT count() FROM interface_counters FINAL WHERE seconds = 300)", "40\t3")
	account := "billing.accounts=[{name: acme, filter: 'exporter = " + billedRouter + " and in_if = 1', price: 0.5}]"
	weirtest.Eventually(t, func() error { // the worker commits a moment after it stores
		if r := core.Try(core.with(inPast("bill", "acme", "--close", "--set", account))...); r.Status != 0 {
			return errors.New(r.Stderr)
		}
		return nil
	})
}

// logPolls writes two polls as a worker does, ten minutes and 750,000 frames apart.
func (b broker) logPolls() {
	for n := range uint64(2) {
		report := schemas.CounterReport{
			Exporter: schemas.ExporterID{Site: "core", Addr: netip.MustParseAddr(polledRouter)}, Source: schemas.CountersSNMP, Origin: "core",
			Readings: reading(past.Add(time.Duration(n)*10*time.Minute), n*750_000),
		}
		record := &kgo.Record{Topic: schemas.TopicFlows, Value: report.Datagram(schemas.At(time.Now())).AppendRecord(nil)}
		must(b.t, b.client.ProduceSync(b.t.Context(), record).FirstErr())
	}
}
