package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/weirflow/weir/registry/internal/broker"
	"github.com/weirflow/weir/registry/internal/memlog"
	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/rpc"
	"github.com/weirflow/weir/registry/internal/state"
)

// ServerOptions configure a Server. Listen and Groups are required.
// Servers that share a log should agree on all but their names and addresses.
type ServerOptions struct {
	Log       Log    // nil keeps the state in memory, for one server and until it stops
	Listen    string // host:port
	Advertise string // where standbys send callers; by default from Listen
	// Name tells this server from the others, and stays the same across restarts,
	// so that it can take over from itself at once. By default: host name and port.
	Name string

	TLS      *tls.Config // with RequireAndVerifyClientCert, it authenticates callers
	Token    string      // asked of every caller
	Insecure bool        // allow an address beyond loopback with neither
	// IsAdmin checks the token that a caller sends to change the config or push
	// settings. If it is nil, every accepted caller may do both.
	IsAdmin func(token string) bool

	Groups          []string
	FirstID, LastID uint32        // 1 and 100,000 by default
	Epoch           time.Duration // 15 s by default

	Failover    time.Duration // the silence after which a standby takes over; 4 s by default
	MaxInFlight int           // transactions executed and not yet complete; 8,192 by default

	Logger *slog.Logger
	// OnExpire is called on the leader for each node whose lease has ended, once
	// or more. It must not block or call the Server.
	OnExpire func(Node)
	// Observe is told of each unary call, with its gRPC status code.
	Observe func(method, code string, took time.Duration)

	maxPending int // requests held before more are refused
}

// Server is a registry: the leader, or a standby.
type Server struct {
	listener net.Listener
	broker   *broker.Broker
	rpc      rpc.ServerOptions
}

// Listen checks the options and binds the address. Call Run next.
func Listen(o ServerOptions) (*Server, error) {
	limits := state.Limits{
		Groups: o.Groups, FirstID: cmp.Or(o.FirstID, 1), LastID: cmp.Or(o.LastID, 100_000),
		EpochMillis: cmp.Or(o.Epoch, 15*time.Second).Milliseconds(),
	}
	switch {
	case o.Listen == "" || len(o.Groups) == 0:
		return nil, errors.New("a registry needs an address and a group")
	case limits.FirstID > limits.LastID:
		return nil, errors.New("the range of node ids is empty")
	case o.Failover < 0 || o.MaxInFlight < 0:
		return nil, errors.New("a registry's limits must not be negative")
	}
	if err := state.CheckConfig(&pb.Config{EpochMillis: limits.EpochMillis}); err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	listener, err := o.bind()
	if err != nil {
		return nil, err
	}
	bound, _ := listener.Addr().(*net.TCPAddr)
	address := bound.String()
	if bound.IP.IsUnspecified() {
		address = net.JoinHostPort(host, strconv.Itoa(bound.Port))
	}
	if o.Log == nil {
		o.Log = memlog.New()
	}
	b := broker.New(broker.Options{
		Log: o.Log, Name: cmp.Or(o.Name, host+"/"+bound.String()), Address: cmp.Or(o.Advertise, address), Limits: limits,
		Failover:      cmp.Or(o.Failover, 4*time.Second),
		MaxInFlight:   cmp.Or(o.MaxInFlight, 8192),
		MaxPending:    cmp.Or(o.maxPending, 32768),
		SnapshotBytes: 1 << 20,
		Logger:        cmp.Or(o.Logger, slog.New(slog.DiscardHandler)),
		OnExpire: func(n *pb.Node) {
			if o.OnExpire != nil {
				o.OnExpire(nodeOf(n))
			}
		},
	})
	return &Server{listener, b, rpc.ServerOptions{TLS: o.TLS, Token: o.Token, IsAdmin: o.IsAdmin, Observe: o.Observe}}, nil
}

func (o *ServerOptions) bind() (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", o.Listen)
	if err != nil {
		return nil, err
	}
	mutual := o.TLS != nil && o.TLS.ClientAuth == tls.RequireAndVerifyClientCert
	if !address.IP.IsLoopback() && !mutual && o.Token == "" && !o.Insecure {
		return nil, fmt.Errorf("%s: %w", o.Listen, ErrExposed)
	}
	return net.ListenTCP("tcp", address)
}

// Addr returns the address that the server is bound to.
func (s *Server) Addr() string { return s.listener.Addr().String() }

// Run serves until ctx ends or the listener fails. While the log fails, it
// refuses calls and keeps trying. A leader that stops hands over at once.
func (s *Server) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	server, checks := rpc.NewServer(s.broker, s.rpc)
	var wg sync.WaitGroup
	wg.Go(func() { s.reportHealth(ctx, checks) })
	wg.Go(func() {
		s.broker.Run(ctx)
		server.Stop()
	})
	err := server.Serve(s.listener)
	if ctx.Err() != nil {
		err = nil
	}
	cancel()
	wg.Wait()
	return err
}

// reportHealth marks the registry's service as serving only on the leader.
func (s *Server) reportHealth(ctx context.Context, checks *health.Server) {
	ticks := time.Tick(250 * time.Millisecond)
	for {
		status := grpc_health_v1.HealthCheckResponse_NOT_SERVING
		if s.Status().Leading {
			status = grpc_health_v1.HealthCheckResponse_SERVING
		}
		checks.SetServingStatus(pb.RegistryService_ServiceDesc.ServiceName, status)
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// ServerStatus is a server's state at one moment.
type ServerStatus struct {
	Leading bool
	Leader  string // the address of the last leader known
	Term    uint64
	Nodes   int   // active
	Pending int   // requests and watches
	Fault   error // why the log cannot be read or written
}

// Status returns the server's state.
func (s *Server) Status() ServerStatus { return ServerStatus(s.broker.Status()) }
