package warmup

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gosnmp/gosnmp"
)

// agent is an SNMP agent with one interface, a transit link. It is silent until told.
type agent struct {
	port    int
	asked   atomic.Bool
	answers atomic.Bool
}

func newAgent(t *testing.T) *agent {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	a := &agent{port: conn.LocalAddr().(*net.UDPAddr).Port}
	var running sync.WaitGroup
	t.Cleanup(func() {
		conn.Close()
		running.Wait()
	})
	running.Go(func() {
		for {
			buf := make([]byte, 2048)
			n, from, err := conn.ReadFrom(buf)
			if err != nil {
				return
			}
			a.asked.Store(true)
			running.Go(func() {
				for !a.answers.Load() && t.Context().Err() == nil {
					time.Sleep(20 * time.Millisecond)
				}
				_, _ = conn.WriteTo(answer(buf[:n]), from) // the poller says what it misses
			})
		}
	})
	return a
}

func answer(request []byte) []byte {
	const ifAlias = ".1.3.6.1.2.1.31.1.1.1.18"
	packet, err := (&gosnmp.GoSNMP{}).SnmpDecodePacket(request)
	if err != nil || len(packet.Variables) != 1 {
		return nil
	}
	oid := packet.Variables[0].Name
	packet.PDUType, packet.Variables = gosnmp.GetResponse, nil
	if oid == ifAlias {
		packet.Variables = []gosnmp.SnmpPDU{{Name: ifAlias + ".2", Type: gosnmp.OctetString, Value: "Transit: Acme"}}
	}
	packet.Variables = append(packet.Variables, gosnmp.SnmpPDU{Name: ".1.3.6.1.9", Type: gosnmp.Integer, Value: 0})
	reply, _ := packet.MarshalMsg()
	return reply
}
