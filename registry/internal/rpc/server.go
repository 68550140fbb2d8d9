// Package rpc carries the registry over gRPC: the service, who may call it, and
// a connection that follows the leader.
package rpc

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	"github.com/weirflow/weir/registry/internal/broker"
	"github.com/weirflow/weir/registry/internal/pb"
)

const (
	maxRequestBytes = 1 << 20
	maxStreams      = 4096 // on one connection
	// Goroutines that are kept for calls. A new one spends a third of a call growing its stack.
	workers = 1024
	// A silent peer is pinged after this long, and dropped after as long again.
	// That is how the name of a node whose host died becomes free.
	pingAfter = 5 * time.Second
	// A fixed window spares each connection gRPC's probing for one.
	windowBytes = 1 << 20
)

// ServerOptions configure NewServer.
type ServerOptions struct {
	TLS     *tls.Config
	Token   string
	IsAdmin func(token string) bool
	Observe func(method, code string, took time.Duration)
}

// NewServer returns a server for b, and its health service.
func NewServer(b *broker.Broker, o ServerOptions) (*grpc.Server, *health.Server) {
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxHeaderListSize(16 << 10),
		grpc.MaxConcurrentStreams(maxStreams),
		grpc.StaticConnWindowSize(windowBytes),
		grpc.ConnectionTimeout(2 * pingAfter),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingAfter}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: pingAfter, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
		grpc.NumStreamWorkers(workers),
		grpc.ChainUnaryInterceptor(o.unary, budget(largeRequestsRoom)),
		grpc.StreamInterceptor(o.stream),
	}
	if o.TLS != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(o.TLS)))
	}
	server, checks := grpc.NewServer(options...), health.NewServer()
	pb.RegisterRegistryServiceServer(server, service{Broker: b})
	grpc_health_v1.RegisterHealthServer(server, checks)
	reflection.Register(server)
	return server, checks
}

func (o ServerOptions) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (res any, err error) {
	start := time.Now()
	if err = o.authorize(ctx, info.FullMethod); err == nil {
		err = o.authorizeAdmin(ctx, info.FullMethod)
	}
	if err == nil {
		res, err = handler(ctx, req)
		err = toStatus(err)
	}
	if o.Observe != nil {
		o.Observe(path.Base(info.FullMethod), status.Code(err).String(), time.Since(start))
	}
	return res, err
}

func (o ServerOptions) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	if err := o.authorize(stream.Context(), info.FullMethod); err != nil {
		return err
	}
	return toStatus(handler(srv, stream))
}

// authorize checks the token. Health checks need none, since probes cannot send one.
func (o ServerOptions) authorize(ctx context.Context, method string) error {
	if o.Token == "" || strings.HasPrefix(method, "/grpc.health.v1.Health/") {
		return nil
	}
	for _, got := range metadata.ValueFromIncomingContext(ctx, "authorization") {
		if subtle.ConstantTimeCompare([]byte(got), []byte("Bearer "+o.Token)) == 1 {
			return nil
		}
	}
	return status.Error(codes.Unauthenticated, "the registry's token is missing or wrong")
}

// service takes its unary methods from the broker.
type service struct {
	*broker.Broker
	pb.UnsafeRegistryServiceServer
}

func (s service) Attach(req *pb.AttachRequest, stream pb.RegistryService_AttachServer) error {
	return s.Broker.Attach(stream.Context(), req.GetGrant(), stream.Send)
}

func (s service) Watch(stream pb.RegistryService_WatchServer) error {
	ctx, requests := stream.Context(), make(chan *pb.WatchRequest)
	go func() { // ends with the stream, as soon as this method returns
		for {
			req, err := stream.Recv()
			if err != nil { // a caller that has no more to say still gets pushes
				return
			}
			select {
			case requests <- req:
			case <-ctx.Done():
				return
			}
		}
	}()
	return s.Broker.Watch(ctx, requests, stream.Send)
}
