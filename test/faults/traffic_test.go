//go:build suite

package faults

import (
	"fmt"
	"net"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const samplingRate = 100

// router exports flows and speaks BMP from one address. It sends its templates
// and its sampling rate once, so only Weir's own state can carry them over a fault.
type router struct {
	flows, bmp net.Conn
	encoder    *flowgen.Encoder
}

// traffic numbers its flows from 1, in the bytes column. A flow's source port is
// the origin AS that its destination had when it was sent.
type traffic struct {
	t       *testing.T
	site    *weirtest.Site
	routers []*router

	mu        sync.Mutex
	sent      uint64 // flows
	datagrams int
	origin    uint16
	domain    uint32
}

func newTraffic(t *testing.T, site *weirtest.Site) *traffic {
	tr := &traffic{t: t, site: site, origin: 100}
	for i := range 6 {
		from := fmt.Sprintf("127.0.0.%d", 2+i)
		r := &router{
			flows:   weirtest.Dial(t, "udp", from, site.Flows),
			bmp:     weirtest.OpenBMP(t, from, site.BMP),
			encoder: flowgen.NewEncoder([]schemas.FlowType{schemas.IPFIX, schemas.NetFlow9}[i%2]),
		}
		r.encoder.SamplingRate = samplingRate
		tr.write(r, r.encoder.Templates(time.Now()))
		tr.routers = append(tr.routers, r)
	}
	return tr
}

// reroute gives the prefix a new origin AS, and returns once the collector has read that.
func (tr *traffic) reroute(collector *weirtest.Process) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	collector.AwaitMetric(float64(tr.datagrams), "weir_collect_datagrams_total")
	tr.origin++
	for _, r := range tr.routers {
		weirtest.Send(tr.t, r.bmp, weirtest.Announcement(uint32(tr.origin)), weirtest.EndOfRIB())
	}
	messages := len(tr.routers) * (2 + 2*(int(tr.origin)-100))
	collector.AwaitMetric(float64(messages), "weir_collect_bmp_messages_total")
	time.Sleep(10 * time.Millisecond) // so that no clock's resolution can tie the next flow with the change
}

// flows makes the next n flows. The caller holds the lock.
func (tr *traffic) flows(n int) []schemas.Flow {
	flows := make([]schemas.Flow, n)
	for i := range flows {
		tr.sent++
		flows[i] = schemas.Flow{
			Bytes: tr.sent, Packets: 1, Proto: 6, SrcPort: tr.origin, DstPort: 443, InIf: uint32(tr.sent%3 + 1),
			SrcAddr: netip.MustParseAddr("198.51.100.7"), DstAddr: weirtest.Prefix.Addr().Next(),
		}
	}
	return flows
}

func (tr *traffic) write(r *router, datagrams [][]byte) {
	for _, d := range datagrams {
		if _, err := r.flows.Write(d); err != nil {
			tr.t.Error(err)
		}
		tr.datagrams++
	}
}

// send has each router send n flows.
func (tr *traffic) send(n int) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, r := range tr.routers {
		tr.write(r, r.encoder.Encode(time.Now(), tr.flows(n)))
	}
}

// sendEarly sends flows of a new observation domain, and returns the function
// that sends their template.
func (tr *traffic) sendEarly() (sendTemplate func()) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.domain++
	r, encoder := tr.routers[int(tr.domain)%len(tr.routers)], flowgen.NewEncoder(schemas.IPFIX)
	encoder.Domain = 1000 + tr.domain
	templates, flows := encoder.Templates(time.Now()), tr.flows(10)
	for i := range flows {
		flows[i].SamplingRate = samplingRate
	}
	tr.write(r, encoder.Encode(time.Now(), flows))
	return func() {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		tr.write(r, templates)
	}
}

// during keeps flows coming while fault runs. Some wait for their template all that time.
func (tr *traffic) during(fault func()) {
	sendTemplate := tr.sendEarly()
	stop := make(chan struct{})
	var sender sync.WaitGroup
	sender.Go(func() {
		for tick := time.Tick(150 * time.Millisecond); ; {
			tr.send(15)
			select {
			case <-tick:
			case <-stop:
				return
			}
		}
	})
	defer func() {
		close(stop)
		sender.Wait()
		sendTemplate()
	}()
	fault()
}

// awaitStored waits until Kafka has all that was sent to a collector.
func (tr *traffic) awaitStored(collector *weirtest.Process) {
	collector.AwaitMetric(float64(tr.datagrams), "weir_collect_stored_records_total", `topic="weir.flows"`)
}

// expectExactlyOnce audits all flows, once the workers have acknowledged them.
func (tr *traffic) expectExactlyOnce(t *testing.T) {
	t.Helper()
	awaitIdle(t, tr.site)
	if found := audit(t, tr.site, tr.sent); found != (findings{}) {
		t.Fatalf("of %d flows: %+v", tr.sent, found)
	}
}
