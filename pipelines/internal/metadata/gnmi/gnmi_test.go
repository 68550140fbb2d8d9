package gnmi

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	pb "github.com/openconfig/gnmi/proto/gnmi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
)

// The OpenConfig paths, as a router is asked for them.
const (
	hostnamePath       = "system/state/hostname"
	indexPath          = "interfaces/interface/state/ifindex"
	descriptionPath    = "interfaces/interface/state/description"
	portSpeedPath      = "interfaces/interface/ethernet/state/port-speed"
	lagSpeedPath       = "interfaces/interface/aggregation/state/lag-speed"
	countersPath       = "interfaces/interface/state/counters"
	operStatusPath     = "interfaces/interface/state/oper-status"
	subIndexPath       = "interfaces/interface/subinterfaces/subinterface/state/ifindex"
	subDescriptionPath = "interfaces/interface/subinterfaces/subinterface/state/description"
	subStatusPath      = "interfaces/interface/subinterfaces/subinterface/state/oper-status"
	subCountersPath    = "interfaces/interface/subinterfaces/subinterface/state/counters"
)

// gnmiRouter answers subscriptions in one encoding, and refuses paths that it has nothing for.
type gnmiRouter struct {
	pb.UnimplementedGNMIServer
	encoding pb.Encoding
	answers  map[string][]*pb.Notification
}

func (r *gnmiRouter) Subscribe(stream pb.GNMI_SubscribeServer) error {
	if md, _ := metadata.FromIncomingContext(stream.Context()); !slices.Equal(md["password"], []string{"secret"}) {
		return status.Error(codes.Unauthenticated, "wrong password")
	}
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	list := request.GetSubscribe()
	if list.GetEncoding() != r.encoding || list.GetMode() != pb.SubscriptionList_ONCE {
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
		if err := stream.Send(&pb.SubscribeResponse{Response: &pb.SubscribeResponse_Update{Update: n}}); err != nil {
			return err
		}
	}
	return stream.Send(&pb.SubscribeResponse{Response: &pb.SubscribeResponse_SyncResponse{SyncResponse: true}})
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
	return r.serveWith(t, &lender.TLS.Certificates[0], config.TLS{CAFile: ca})
}

func (r *gnmiRouter) serveWith(t *testing.T, certificate *tls.Certificate, trust config.TLS) config.GNMITarget {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(certificate)))
	pb.RegisterGNMIServer(server, r)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	port := netip.MustParseAddrPort(listener.Addr().String()).Port()
	return config.GNMITarget{Port: port, Username: "weir", Password: "secret", TLS: trust}
}

// update makes a notification. A path's elements are parted by spaces, and are written as name,key=value.
func update(prefix, path string, value any) *pb.Notification {
	parse := func(text string) *pb.Path {
		p := &pb.Path{}
		for elem := range strings.FieldsSeq(text) {
			name, key, _ := strings.Cut(elem, ",")
			k, v, _ := strings.Cut(key, "=")
			p.Elem = append(p.Elem, &pb.PathElem{Name: name, Key: map[string]string{k: v}})
		}
		return p
	}
	typed := &pb.TypedValue{}
	switch v := value.(type) {
	case int:
		typed.Value = &pb.TypedValue_UintVal{UintVal: uint64(v)}
	case string:
		typed.Value = &pb.TypedValue_StringVal{StringVal: v}
	case []byte:
		typed.Value = &pb.TypedValue_JsonIetfVal{JsonIetfVal: v}
	}
	return &pb.Notification{Prefix: parse(prefix), Update: []*pb.Update{{Path: parse(path), Val: typed}}}
}

var loopback = netip.MustParseAddr("127.0.0.1")

func TestPollReadsLeavesAndContainers(t *testing.T) {
	const port, lag = "interfaces interface,name=et-0/0/1", "interfaces interface,name=ae0"
	want := &device.Device{Name: "edge1", Interfaces: map[uint32]device.Interface{
		517: {Name: "et-0/0/1", Description: `Transit: "A" <b>`, Speed: 100_000},
		518: {Name: "et-0/0/1.100", Description: "customer", Speed: 100_000},
		600: {Name: "ae0", Speed: 20_000},
	}}
	for name, router := range map[string]*gnmiRouter{
		"leaves": {encoding: pb.Encoding_PROTO, answers: map[string][]*pb.Notification{
			hostnamePath:       {update("", "system state hostname", "edge1")},
			indexPath:          {update(port, "state ifindex", 517), update("", lag+" state ifindex", 600)},
			descriptionPath:    {update(port, "state description", `Transit: "A" <b>`)},
			portSpeedPath:      {update(port, "ethernet state port-speed", "SPEED_100GB")},
			lagSpeedPath:       {update(lag, "aggregation state lag-speed", 20_000)},
			subIndexPath:       {update(port, "subinterfaces subinterface,index=100 state ifindex", 518), update(port, "subinterfaces subinterface,index=0 state ifindex", 517)},
			subDescriptionPath: {update(port, "subinterfaces subinterface,index=100 state description", "customer")},
		}},
		"containers": {encoding: pb.Encoding_JSON_IETF, answers: map[string][]*pb.Notification{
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
			if got, err := Poll(t.Context(), loopback, target); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v", got, err)
			}
			target.Password = "wrong"
			if _, err := Poll(t.Context(), loopback, target); err == nil || !strings.Contains(err.Error(), "wrong password") {
				t.Errorf("with a wrong password: %v", err)
			}
			target.TLS = config.TLS{}
			if _, err := Poll(t.Context(), loopback, target); err == nil || !strings.Contains(err.Error(), "certificate") {
				t.Errorf("with an unknown authority: %v", err)
			}
		})
	}
}

// factoryCertificate is self-signed, names no address, and has expired.
func factoryCertificate(t *testing.T) *tls.Certificate {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "router"}, NotBefore: time.Unix(0, 0), NotAfter: time.Unix(1e9, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func TestPollTrustsOnlyAPinnedCertificate(t *testing.T) {
	router := &gnmiRouter{encoding: pb.Encoding_PROTO, answers: map[string][]*pb.Notification{
		indexPath: {update("", "interfaces interface,name=ae0 state ifindex", 600)},
	}}
	factory, other := factoryCertificate(t), factoryCertificate(t)
	digest := sha256.Sum256(factory.Certificate[0])
	colons := strings.ReplaceAll(fmt.Sprintf("% X", digest), " ", ":")
	poll := func(certificate *tls.Certificate, typed string) error {
		target := router.serveWith(t, certificate, config.TLS{})
		target.Fingerprints = make([]config.Fingerprint, 2)
		if err := target.Fingerprints[1].UnmarshalText([]byte(typed)); err != nil {
			return err
		}
		_, err := Poll(t.Context(), loopback, target)
		return err
	}
	for _, typed := range []string{colons, "sha256 Fingerprint=" + colons, fmt.Sprintf("SHA256:%x", digest), fmt.Sprintf("% x", digest)} {
		if err := poll(factory, typed); err != nil {
			t.Errorf("%s: %v", typed, err)
		}
	}
	if err := poll(factory, colons[:59]); err == nil || !strings.Contains(err.Error(), "not a SHA-256 fingerprint") {
		t.Errorf("with a digest of SHA-1's length: %v", err)
	}
	if err := poll(factory, strings.Repeat("ab", 32)); err == nil || !strings.Contains(err.Error(), "fingerprint is "+colons) {
		t.Errorf("with another fingerprint: %v", err)
	}
	for name, impostor := range map[string]*tls.Certificate{
		"further down the chain": {Certificate: [][]byte{other.Certificate[0], factory.Certificate[0]}, PrivateKey: other.PrivateKey},
		"without its key":        {Certificate: factory.Certificate, PrivateKey: other.PrivateKey},
	} {
		if poll(impostor, colons) == nil {
			t.Errorf("the pinned certificate was trusted %s", name)
		}
	}
}

func FuzzOpenConfig(f *testing.F) {
	f.Add([]byte(`{"interface": [{"name": "a", "state": {"ifindex": 1}, "subinterfaces": {"subinterface": [{"index": 1}]}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, m := range builtIn {
			tree := newTree(&m)
			if tree.add(update("", "interfaces", data)) == nil && tree.add(update("", "", data)) == nil && tree.device().Interfaces[0] != (device.Interface{}) {
				t.Error("an interface has ifIndex 0")
			}
		}
	})
}
