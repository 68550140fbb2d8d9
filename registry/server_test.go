package registry

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/weirflow/weir/registry/internal/heldlog"
	"github.com/weirflow/weir/registry/internal/memlog"
	"github.com/weirflow/weir/registry/internal/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve runs a server on loopback, and returns it and the way to stop it.
func serve(t *testing.T, o ServerOptions) (*Server, func()) {
	o.Listen, o.Groups = "127.0.0.1:0", []string{"g"}
	s := must(Listen(o))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	stop := sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return s, stop
}

func dial(t *testing.T, o ClientOptions, servers ...*Server) *Client {
	for _, s := range servers {
		o.Addresses = append(o.Addresses, s.Addr())
	}
	c := must(NewClient(o))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func plainConn(t *testing.T, s *Server) *grpc.ClientConn {
	conn := must(grpc.NewClient(s.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !ok(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func named(name string) Registration { return Registration{Name: name, Group: "g"} }

func TestServerRefusesBadRequests(t *testing.T) {
	s, _ := serve(t, ServerOptions{LastID: 1, Epoch: time.Hour})
	client, conn := dial(t, ClientOptions{}, s), plainConn(t, s)
	must(client.Register(t.Context(), named("a")))
	before := must(client.List(t.Context(), 0)).Version

	register := func(name, group string) any {
		return &pb.RegisterRequest{Registration: &pb.Registration{Name: name, Group: group}}
	}
	for _, tc := range []struct {
		method string
		req    any
		code   codes.Code
		says   string
	}{
		{"Register", &pb.RegisterRequest{}, codes.InvalidArgument, "needs a name"},
		{"Register", register("b", "other"), codes.InvalidArgument, "group"},
		{"Register", register("b\x1b[2J", "g"), codes.InvalidArgument, "does not print"},
		{"Register", register(strings.Repeat("b", 254), "g"), codes.InvalidArgument, "the limit is 253"},
		{"Register", register(strings.Repeat("b", 2<<20), "g"), codes.ResourceExhausted, "larger than max"},
		{"Register", &pb.PushSettingsRequest{Document: []byte{0xff}}, codes.Internal, "unmarshal"},
		{"Register", register("b", "g"), codes.ResourceExhausted, "every node id"},
		{"Extend", &pb.ExtendRequest{}, codes.NotFound, "not active"},
		{"Shutdown", &pb.ShutdownRequest{Grant: &pb.Grant{Id: 1}}, codes.NotFound, "generation"},
		{"SetConfig", &pb.SetConfigRequest{}, codes.InvalidArgument, "epoch"},
		{"PushSettings", &pb.PushSettingsRequest{Document: make([]byte, 600<<10)}, codes.InvalidArgument, "the limit is"},
	} {
		err := conn.Invoke(t.Context(), "/weir.registry.v1.RegistryService/"+tc.method, tc.req, &pb.ShutdownResponse{})
		if status.Code(err) != tc.code || !strings.Contains(err.Error(), tc.says) {
			t.Errorf("%s: got %v, want %v with %q", tc.method, err, tc.code, tc.says)
		}
	}
	if _, err := client.Register(t.Context(), named("b")); !errors.Is(err, ErrNoFreeID) {
		t.Errorf("got %v, want ErrNoFreeID", err)
	}
	if after := must(client.List(t.Context(), 0)).Version; after != before {
		t.Errorf("the version went from %d to %d", before, after)
	}
}

func TestClientRetriesThroughOverload(t *testing.T) {
	log, refused := heldlog.To(memlog.New()), make(chan struct{}, 1)
	s, _ := serve(t, ServerOptions{Log: log, maxPending: 2, Failover: time.Hour, Observe: func(_, code string, _ time.Duration) {
		if code == "Unavailable" && len(refused) == 0 {
			select {
			case refused <- struct{}{}:
			default:
			}
		}
	}})
	client := dial(t, ClientOptions{}, s)
	must(client.List(t.Context(), 0))
	log.Hold()
	var wg sync.WaitGroup
	for i := range 10 {
		wg.Go(func() { must(client.Register(t.Context(), named(fmt.Sprint(i)))) })
	}
	<-refused
	log.Release()
	wg.Wait()
	if n := len(must(client.List(t.Context(), 0)).Nodes); n != 10 {
		t.Errorf("%d nodes, want 10", n)
	}
}

func TestListenNeedsAuthenticationBeyondLoopback(t *testing.T) {
	for _, o := range []ServerOptions{{Listen: ":0"}, {Listen: "0.0.0.0:0"}, {Listen: "[::]:0", TLS: &tls.Config{}}} {
		o.Groups = []string{"g"}
		if _, err := Listen(o); !errors.Is(err, ErrExposed) {
			t.Errorf("%s: got %v, want ErrExposed", o.Listen, err)
		}
	}
}

func TestToken(t *testing.T) {
	s, _ := serve(t, ServerOptions{Token: "secret"})
	for _, token := range []string{"", "wrong"} {
		client := dial(t, ClientOptions{Token: token}, s)
		_, err := client.Register(t.Context(), named("a"))
		watchErr := client.Watch(t.Context(), 0, func(Delta) error { return errors.New("it was served") })
		if !errors.Is(err, ErrUnauthenticated) || !errors.Is(watchErr, ErrUnauthenticated) {
			t.Errorf("token %q: got %v and %v", token, err, watchErr)
		}
	}
	if n := must(dial(t, ClientOptions{Token: "secret"}, s).Register(t.Context(), named("b"))); n.ID != 1 {
		t.Errorf("got id %d, so a refused call took one", n.ID)
	}
	must(grpc_health_v1.NewHealthClient(plainConn(t, s)).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}))
}

// selfSigned returns a certificate for loopback, and a pool that trusts it.
func selfSigned() ([]tls.Certificate, *x509.CertPool) {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, public, key))
	pool := x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(der)))
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}, pool
}

func TestMutualTLS(t *testing.T) {
	ours, pool := selfSigned()
	others, _ := selfSigned()
	s, _ := serve(t, ServerOptions{TLS: &tls.Config{Certificates: ours, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}})
	for name, conf := range map[string]*tls.Config{"plain": nil, "none": {RootCAs: pool}, "foreign": {RootCAs: pool, Certificates: others}} {
		req := &pb.RegisterRequest{Registration: &pb.Registration{Name: name, Group: "g"}}
		if _, err := attempt(t.Context(), dial(t, ClientOptions{TLS: conf}, s), api.Register, req); err == nil {
			t.Errorf("%s: it was served", name)
		}
	}
	if n := must(dial(t, ClientOptions{TLS: &tls.Config{RootCAs: pool, Certificates: ours}}, s).Register(t.Context(), named("a"))); n.ID != 1 {
		t.Errorf("got id %d, so a refused call took one", n.ID)
	}
}

func TestHealthAndReflection(t *testing.T) {
	log := memlog.New()
	serving := func(s *Server) func() bool {
		checks := grpc_health_v1.NewHealthClient(plainConn(t, s))
		return func() bool {
			res, _ := checks.Check(t.Context(), &grpc_health_v1.HealthCheckRequest{Service: "weir.registry.v1.RegistryService"})
			return res.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING
		}
	}
	leader, stop := serve(t, ServerOptions{Log: heldlog.To(log), Failover: time.Hour})
	eventually(t, "the leader", serving(leader))
	standby, _ := serve(t, ServerOptions{Log: heldlog.To(log), Failover: time.Hour})
	if serving(standby)() {
		t.Error("a standby says that it serves")
	}
	stop()
	eventually(t, "the handover", serving(standby))

	stream := must(grpc_reflection_v1.NewServerReflectionClient(plainConn(t, standby)).ServerReflectionInfo(t.Context()))
	_ = stream.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}})
	if got := must(stream.Recv()).String(); !strings.Contains(got, "weir.registry.v1.RegistryService") {
		t.Errorf("reflection lists %s", got)
	}
}
