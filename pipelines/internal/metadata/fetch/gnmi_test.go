package fetch

import (
	"encoding/pem"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/openconfig/gnmi/proto/gnmi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weirflow/weir/pipelines/internal/config"
)

// gnmiRouter answers subscriptions in one encoding, and refuses paths that it has nothing for.
type gnmiRouter struct {
	gnmi.UnimplementedGNMIServer
	encoding gnmi.Encoding
	answers  map[string][]*gnmi.Notification
}

func (r *gnmiRouter) Subscribe(stream gnmi.GNMI_SubscribeServer) error {
	if md, _ := metadata.FromIncomingContext(stream.Context()); !slices.Equal(md["password"], []string{"secret"}) {
		return status.Error(codes.Unauthenticated, "wrong password")
	}
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	list := request.GetSubscribe()
	if list.GetEncoding() != r.encoding || list.GetMode() != gnmi.SubscriptionList_ONCE {
		return status.Error(codes.Unimplemented, "unsupported encoding or mode")
	}
	var names []string
	for _, elem := range list.GetSubscription()[0].GetPath().GetElem() {
		names = append(names, elem.GetName())
	}
	answers, found := r.answers[strings.Join(names, "/")]
	if !found {
		return status.Error(codes.InvalidArgument, "unknown path")
	}
	for _, n := range answers {
		if err := stream.Send(&gnmi.SubscribeResponse{Response: &gnmi.SubscribeResponse_Update{Update: n}}); err != nil {
			return err
		}
	}
	return stream.Send(&gnmi.SubscribeResponse{Response: &gnmi.SubscribeResponse_SyncResponse{SyncResponse: true}})
}

// serve runs the router on loopback, with TLS.
func (r *gnmiRouter) serve(t *testing.T) config.GNMITarget {
	t.Helper()
	lender := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	lender.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(&lender.TLS.Certificates[0])))
	gnmi.RegisterGNMIServer(server, r)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()
	return config.GNMITarget{Port: port, Username: "weir", Password: "secret", TLS: config.TLS{CAFile: ca}}
}

// update makes a notification. A path's elements are parted by spaces, and are written as name,key=value.
func update(prefix, path string, value any) *gnmi.Notification {
	parse := func(text string) *gnmi.Path {
		p := &gnmi.Path{}
		for elem := range strings.FieldsSeq(text) {
			name, key, _ := strings.Cut(elem, ",")
			k, v, _ := strings.Cut(key, "=")
			p.Elem = append(p.Elem, &gnmi.PathElem{Name: name, Key: map[string]string{k: v}})
		}
		return p
	}
	typed := &gnmi.TypedValue{}
	switch v := value.(type) {
	case int:
		typed.Value = &gnmi.TypedValue_UintVal{UintVal: uint64(v)}
	case string:
		typed.Value = &gnmi.TypedValue_StringVal{StringVal: v}
	case []byte:
		typed.Value = &gnmi.TypedValue_JsonIetfVal{JsonIetfVal: v}
	}
	return &gnmi.Notification{Prefix: parse(prefix), Update: []*gnmi.Update{{Path: parse(path), Val: typed}}}
}

var loopback = netip.MustParseAddr("127.0.0.1")

func TestGNMI(t *testing.T) {
	const port, lag = "interfaces interface,name=et-0/0/1", "interfaces interface,name=ae0"
	want := &Device{Name: "edge1", Interfaces: map[uint32]Interface{
		517: {"et-0/0/1", `Transit: "A" <b>`, 100_000},
		518: {"et-0/0/1.100", "customer", 100_000},
		600: {Name: "ae0", Speed: 20_000},
	}}
	for name, router := range map[string]*gnmiRouter{
		"leaves": {encoding: gnmi.Encoding_PROTO, answers: map[string][]*gnmi.Notification{
			hostnamePath:       {update("", "system state hostname", "edge1")},
			indexPath:          {update(port, "state ifindex", 517), update("", lag+" state ifindex", 600)},
			descriptionPath:    {update(port, "state description", `Transit: "A" <b>`)},
			portSpeedPath:      {update(port, "ethernet state port-speed", "SPEED_100GB")},
			lagSpeedPath:       {update(lag, "aggregation state lag-speed", 20_000)},
			subIndexPath:       {update(port, "subinterfaces subinterface,index=100 state ifindex", 518), update(port, "subinterfaces subinterface,index=0 state ifindex", 517)},
			subDescriptionPath: {update(port, "subinterfaces subinterface,index=100 state description", "customer")},
		}},
		"containers": {encoding: gnmi.Encoding_JSON_IETF, answers: map[string][]*gnmi.Notification{
			hostnamePath: {update("", "openconfig-system:system state", []byte(`{"hostname": "edge1"}`))},
			indexPath: {update("", "openconfig-interfaces:interfaces", []byte(`{"interface": [
				{"name": "ae0", "state": {"ifindex": 600}, "openconfig-if-aggregate:aggregation": {"state": {"lag-speed": 20000}}},
				{"name": "et-0/0/1", "state": {"ifindex": 517, "description": "Transit: \"A\" <b>"},
				 "openconfig-if-ethernet:ethernet": {"state": {"port-speed": "openconfig-if-ethernet:SPEED_100GB"}},
				 "subinterfaces": {"subinterface": [{"index": 100, "state": {"ifindex": "518", "description": "customer"}}]}}]}`))},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			target := router.serve(t)
			if got, err := GNMI(t.Context(), loopback, target); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v", got, err)
			}
			target.Password = "wrong"
			if _, err := GNMI(t.Context(), loopback, target); err == nil || !strings.Contains(err.Error(), "wrong password") {
				t.Errorf("with a wrong password: %v", err)
			}
			target.TLS = config.TLS{}
			if _, err := GNMI(t.Context(), loopback, target); err == nil || !strings.Contains(err.Error(), "certificate") {
				t.Errorf("with an unknown authority: %v", err)
			}
		})
	}
}

func FuzzOpenConfig(f *testing.F) {
	f.Add([]byte(`{"interface": [{"name": "a", "state": {"ifindex": 1}, "subinterfaces": {"subinterface": [{"index": 1}]}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var tree openconfig
		if tree.add(update("", "interfaces", data)) != nil {
			return
		}
		if device, err := tree.device(); err == nil && device.Interfaces[0] != (Interface{}) {
			t.Error("an interface has ifIndex 0")
		}
	})
}
