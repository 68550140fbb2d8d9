package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"time"

	"google.golang.org/grpc"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/rpc"
)

// ClientOptions configure a Client.
type ClientOptions struct {
	Addresses  []string // the servers, as host:port
	TLS        *tls.Config
	Token      string
	AdminToken string        // for pushes and UpdateConfig, and sent with no other call
	Timeout    time.Duration // for one attempt at one server; 3 s by default
}

// Client calls the registry. Each call finds the leader, and is repeated until
// it has an answer or its context ends. A Client is safe for concurrent use.
type Client struct {
	pool       *rpc.Pool
	timeout    time.Duration
	adminToken string
}

// NewClient returns a client that connects when it is first used.
func NewClient(o ClientOptions) (*Client, error) {
	if len(o.Addresses) == 0 {
		return nil, errors.New("a registry client needs an address")
	}
	pool, err := rpc.NewPool(o.Addresses, o.TLS, o.Token)
	if err != nil {
		return nil, err
	}
	return &Client{pool, cmp.Or(o.Timeout, 3*time.Second), o.AdminToken}, nil
}

// Close ends the connections. End the contexts of calls in progress first.
func (c *Client) Close() error { return c.pool.Close() }

type api = pb.RegistryServiceClient

type method[Req, Res any] func(api, context.Context, *Req, ...grpc.CallOption) (*Res, error)

// attempt makes a call once, at the server that is thought to lead.
func attempt[Req, Res any](ctx context.Context, c *Client, m method[Req, Res], req *Req) (*Res, error) {
	limited, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	s := c.pool.Current()
	res, err := m(s, limited, req)
	if err != nil {
		return nil, c.failed(ctx, s, err)
	}
	return res, nil
}

// failed switches to another server if the error is retryable, and converts the error.
func (c *Client) failed(ctx context.Context, s *rpc.Server, err error) error {
	if rpc.Retryable(err) && ctx.Err() == nil {
		c.pool.Failed(s, err)
	}
	return errorOf(s, err)
}

func call[Req, Res any](ctx context.Context, c *Client, m method[Req, Res], req *Req) (*Res, error) {
	for failures := 0; ; failures++ {
		res, err := attempt(ctx, c, m, req)
		if !errors.Is(err, ErrUnavailable) || !rpc.Pause(ctx, failures) {
			return res, err
		}
	}
}

// Register gives a name an id, a slot and a lease, or finds those that it has.
// Most programs want Join, which also keeps them.
func (c *Client) Register(ctx context.Context, r Registration) (Node, error) {
	res, err := call(ctx, c, api.Register, &pb.RegisterRequest{Registration: r.wire()})
	return nodeOf(res.GetNode()), err
}

// Extend renews a node's lease until the end of the next epoch.
func (c *Client) Extend(ctx context.Context, n Node) (Node, error) {
	res, err := call(ctx, c, api.Extend, &pb.ExtendRequest{Grant: n.grant()})
	return nodeOf(res.GetNode()), err
}

// Shutdown frees a node's slot for another. The node must have stopped using it.
func (c *Client) Shutdown(ctx context.Context, n Node) error {
	_, err := call(ctx, c, api.Shutdown, &pb.ShutdownRequest{Grant: n.grant()})
	return err
}

// Resolve returns the active node that has an id.
func (c *Client) Resolve(ctx context.Context, id uint32) (Node, error) {
	res, err := call(ctx, c, api.Resolve, &pb.ResolveRequest{Id: id})
	return nodeOf(res.GetNode()), err
}

// List returns the active and expired nodes. Given a version of the current
// epoch in place of 0, it returns only those that changed since.
func (c *Client) List(ctx context.Context, version uint64) (Delta, error) {
	res, err := call(ctx, c, api.List, &pb.ListRequest{Version: version})
	return deltaOf(res.GetDelta()), err
}

// Watch calls each with what changed after a version, and then with every
// change, across leaders. It returns when ctx ends or each fails.
func (c *Client) Watch(ctx context.Context, version uint64, each func(Delta) error) error {
	for failures := 0; ; failures++ {
		var stopped error
		s := c.pool.Current()
		err := watch(ctx, s, version, func(d *pb.Delta) bool {
			failures, version = 0, d.GetVersion()
			stopped = each(deltaOf(d))
			return stopped == nil
		})
		if stopped != nil {
			return stopped
		}
		if err = c.failed(ctx, s, err); !errors.Is(err, ErrUnavailable) {
			return err
		}
		if !rpc.Pause(ctx, failures) {
			return ctx.Err()
		}
	}
}

func watch(ctx context.Context, s *rpc.Server, version uint64, each func(*pb.Delta) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.Watch(ctx)
	if err != nil {
		return err
	}
	_ = stream.Send(&pb.WatchRequest{Sequence: 1, Version: version}) // Recv gives the cause of a failure
	for {
		res, err := stream.Recv()
		if err != nil || !each(res.GetDelta()) {
			return err
		}
	}
}

// Config returns the registry's config, and the newest pushed settings.
func (c *Client) Config(ctx context.Context) (Config, Settings, error) {
	res, err := call(ctx, c, api.GetConfig, &pb.GetConfigRequest{})
	return configOf(res.GetConfig()), settingsOf(res.GetSettings()), err
}

// UpdateConfig changes the config. If another caller changes it first, edit is
// called again on the result.
func (c *Client) UpdateConfig(ctx context.Context, edit func(*Config) error) error {
	for {
		res, err := call(ctx, c, api.GetConfig, &pb.GetConfigRequest{})
		if err != nil {
			return err
		}
		config := configOf(res.GetConfig())
		if err := edit(&config); err != nil {
			return err
		}
		_, err = call(rpc.AsAdmin(ctx, c.adminToken), c, api.SetConfig, &pb.SetConfigRequest{Config: config.wire(res.GetConfig().GetRevision())})
		if !errors.Is(err, errConflict) {
			return err
		}
	}
}
