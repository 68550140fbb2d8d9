package enrich

import (
	"net"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gosnmp/gosnmp"
	pb "github.com/openconfig/gnmi/proto/gnmi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weirflow/weir/internal/sim/snmpgen"
	"github.com/weirflow/weir/schemas"
)

// guardedAgent passes on only the requests that have its community.
type guardedAgent struct {
	net.PacketConn
	community string
	refused   atomic.Int64
}

func (a *guardedAgent) ReadFrom(b []byte) (int, net.Addr, error) {
	for {
		n, from, err := a.PacketConn.ReadFrom(b)
		if err != nil {
			return n, from, err
		}
		if p, err := (&gosnmp.GoSNMP{}).SnmpDecodePacket(b[:n]); err == nil && p.Community == a.community {
			return n, from, nil
		}
		a.refused.Add(1)
	}
}

// serveSNMP plays a router whose interface 1 is called after its community.
func serveSNMP(t *testing.T, community string) (port uint16, _ *guardedAgent) {
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	agent := &guardedAgent{PacketConn: conn, community: community}
	var serving sync.WaitGroup
	t.Cleanup(func() {
		_ = conn.Close()
		serving.Wait()
	})
	serving.Go(func() {
		_ = snmpgen.Serve(agent, "polled", func() []schemas.CounterReading {
			return []schemas.CounterReading{{CounterValues: schemas.CounterValues{Index: 1}, Name: "by-" + community}}
		})
	})
	return netip.MustParseAddrPort(conn.LocalAddr().String()).Port(), agent
}

// gnmiRouter has one JSON value for each top-level container, and refuses paths in any other.
type gnmiRouter struct {
	pb.UnimplementedGNMIServer
	containers map[string]string
}

func (r *gnmiRouter) Subscribe(stream pb.GNMI_SubscribeServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	top := request.GetSubscribe().GetSubscription()[0].GetPath().GetElem()[0].GetName()
	if r.containers[top] == "" {
		return status.Error(codes.InvalidArgument, "unknown element "+top)
	}
	return stream.Send(&pb.SubscribeResponse{Response: &pb.SubscribeResponse_Update{Update: &pb.Notification{Update: []*pb.Update{{
		Path: &pb.Path{Elem: []*pb.PathElem{{Name: top}}},
		Val:  &pb.TypedValue{Value: &pb.TypedValue_JsonIetfVal{JsonIetfVal: []byte(strings.ReplaceAll(r.containers[top], "'", `"`))}},
	}}}}})
}

func serveGNMI(t *testing.T, containers map[string]string) (port uint16) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	pb.RegisterGNMIServer(server, &gnmiRouter{containers: containers})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return netip.MustParseAddrPort(listener.Addr().String()).Port()
}
