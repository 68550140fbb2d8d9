package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/weirflow/weir/registry/internal/pb"
)

const (
	maxReplyBytes = 1 << 30 // a full list of the most nodes, with long names
	maxLearned    = 16      // addresses of leaders that were not configured
)

// Server is a connection to one server.
type Server struct {
	pb.RegistryServiceClient
	Address string
	conn    *grpc.ClientConn
	failed  time.Time // guarded by the lock of the pool
}

// Pool holds a connection to each server, and knows which to try first.
type Pool struct {
	options []grpc.DialOption
	limit   int
	current atomic.Pointer[Server]

	mu      sync.Mutex
	servers []*Server
	closed  bool
}

// NewPool connects to nothing until it is used.
func NewPool(addresses []string, conf *tls.Config, token string) (*Pool, error) {
	transport := insecure.NewCredentials()
	if conf != nil {
		transport = credentials.NewTLS(conf)
	}
	p := &Pool{limit: len(addresses) + maxLearned, options: []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithNoProxy(),
		grpc.WithDisableRetry(),
		grpc.WithStaticConnWindowSize(windowBytes),
		grpc.WithStaticStreamWindowSize(windowBytes),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 2 * pingAfter, Timeout: pingAfter}),
		// gRPC's own delay grows to two minutes, which is many leases.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: pingAfter,
		}),
	}}
	if token != "" {
		p.options = append(p.options, grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + token}))
	}
	for _, address := range addresses {
		if _, err := p.add(address); err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	p.current.Store(p.servers[0])
	return p, nil
}

type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}

func (bearer) RequireTransportSecurity() bool { return false }

func (p *Pool) add(address string) (*Server, error) {
	// Passthrough looks the name up at each attempt, so a server that moves is found at once.
	conn, err := grpc.NewClient("passthrough:///"+address, p.options...)
	if err != nil {
		return nil, err
	}
	s := &Server{RegistryServiceClient: pb.NewRegistryServiceClient(conn), Address: address, conn: conn}
	p.servers = append(p.servers, s)
	return s, nil
}

// Current returns the server that is thought to lead.
func (p *Pool) Current() *Server { return p.current.Load() }

// Failed moves on from a server that gave a retryable error: to the leader that
// it names, or else to the next in the list.
func (p *Pool) Failed(s *Server, err error) {
	refusal := RefusalOf(err)
	if refusal.GetReason() == pb.Reason_REASON_OVERLOADED {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Current() != s { // another call has moved on already
		return
	}
	next := p.servers[(slices.Index(p.servers, s)+1)%len(p.servers)]
	// A leader that has just failed is not worth going straight back to: the
	// servers between it and this one would never get a turn.
	if leader := p.find(refusal.GetLeader()); leader != nil && leader != s && time.Since(leader.failed) > time.Second {
		next = leader
	}
	s.failed = time.Now()
	p.current.Store(next)
}

// find returns the server at an address, learning it if there is room.
func (p *Pool) find(address string) *Server {
	if i := slices.IndexFunc(p.servers, func(s *Server) bool { return s.Address == address }); i >= 0 {
		return p.servers[i]
	}
	if address == "" || p.closed || len(p.servers) == p.limit {
		return nil
	}
	s, _ := p.add(address) // an address that cannot be dialled is no better than none
	return s
}

// Close ends every connection.
func (p *Pool) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	var err error
	for _, s := range p.servers {
		err = errors.Join(err, s.conn.Close())
	}
	return err
}

// Pause waits before another attempt, for longer after more failures, and at
// random so that a fleet spreads out. It reports whether ctx is still live.
func Pause(ctx context.Context, failures int) bool {
	limit := 10 * time.Millisecond << min(failures, 5)
	select {
	case <-time.After(limit/2 + rand.N(limit/2)):
		return true
	case <-ctx.Done():
		return false
	}
}
