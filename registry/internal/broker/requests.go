package broker

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

// reply drops the response if there is an error, since it may hold uncommitted state.
func reply[T any](response *T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	return response, nil
}

// Register gives a name an id, a slot and a lease.
func (b *Broker) Register(ctx context.Context, req *pb.RegisterRequest) (*pb.RegisterResponse, error) {
	if err := state.CheckRegistration(req.GetRegistration(), &b.opts.Limits); err != nil {
		return nil, err
	}
	res := &pb.RegisterResponse{}
	err := b.transact(ctx, 0, func(s *state.State) (change *pb.Change, err error) {
		res.Epoch = s.Epoch()
		res.Node, change, err = s.Register(req, &b.opts.Limits, b.attached)
		return change, err
	})
	res.Now = time.Now().UnixMilli()
	return reply(res, err)
}

// Extend renews a lease until the end of the next epoch.
func (b *Broker) Extend(ctx context.Context, req *pb.ExtendRequest) (*pb.ExtendResponse, error) {
	res := &pb.ExtendResponse{}
	err := b.transact(ctx, req.GetGrant().GetId(), func(s *state.State) (change *pb.Change, err error) {
		res.Epoch = s.Epoch()
		res.Node, change, err = s.Extend(req.GetGrant())
		return change, err
	})
	res.Now = time.Now().UnixMilli()
	return reply(res, err)
}

// Shutdown frees a node's slot.
func (b *Broker) Shutdown(ctx context.Context, req *pb.ShutdownRequest) (*pb.ShutdownResponse, error) {
	return reply(&pb.ShutdownResponse{}, b.transact(ctx, req.GetGrant().GetId(), func(s *state.State) (*pb.Change, error) {
		return s.Shutdown(req.GetGrant())
	}))
}

// UpdateSubscription records which settings a node runs.
func (b *Broker) UpdateSubscription(ctx context.Context, req *pb.UpdateSubscriptionRequest) (*pb.UpdateSubscriptionResponse, error) {
	if err := state.CheckSubscription(req.GetSubscription()); err != nil {
		return nil, err
	}
	return reply(&pb.UpdateSubscriptionResponse{}, b.transact(ctx, req.GetGrant().GetId(), func(s *state.State) (*pb.Change, error) {
		return s.UpdateSubscription(req.GetGrant(), req.GetSubscription()), nil
	}))
}

// SetConfig replaces the registry's config.
func (b *Broker) SetConfig(ctx context.Context, req *pb.SetConfigRequest) (*pb.SetConfigResponse, error) {
	if err := state.CheckConfig(req.GetConfig()); err != nil {
		return nil, err
	}
	res := &pb.SetConfigResponse{}
	return reply(res, b.transact(ctx, 0, func(s *state.State) (change *pb.Change, err error) {
		res.Config, change, err = s.SetConfig(req.GetConfig())
		return change, err
	}))
}

// PushSettings stores a document for the nodes.
func (b *Broker) PushSettings(ctx context.Context, req *pb.PushSettingsRequest) (*pb.PushSettingsResponse, error) {
	if err := state.CheckPush(req.GetDocument(), req.GetSource()); err != nil {
		return nil, err
	}
	res := &pb.PushSettingsResponse{}
	return reply(res, b.transact(ctx, 0, func(s *state.State) (change *pb.Change, _ error) {
		res.Version, change = s.PushSettings(req.GetDocument(), req.GetSource(), time.Now().UnixMilli())
		return change, nil
	}))
}

// view runs a read on the committed state, once that has reached an epoch.
func (b *Broker) view(ctx context.Context, epoch uint64, read func(committed *state.State) error) error {
	if err := b.admit(); err != nil {
		return err
	}
	defer b.pending.Add(-1)
	if err := b.lockWhen(ctx, func() bool { return b.current() && b.replica.State.Epoch().GetId() >= epoch }); err != nil {
		return err
	}
	defer b.mu.Unlock()
	return read(b.replica.State)
}

// Resolve returns an active node.
func (b *Broker) Resolve(ctx context.Context, req *pb.ResolveRequest) (*pb.ResolveResponse, error) {
	res := &pb.ResolveResponse{}
	return reply(res, b.view(ctx, 0, func(s *state.State) (err error) {
		res.Node, err = s.Resolve(req.GetId(), time.Now().UnixMilli())
		return err
	}))
}

// GetConfig returns the config and the pushed settings.
func (b *Broker) GetConfig(ctx context.Context, _ *pb.GetConfigRequest) (*pb.GetConfigResponse, error) {
	res := &pb.GetConfigResponse{}
	return reply(res, b.view(ctx, 0, func(s *state.State) error {
		res.Config, res.Settings = s.Config(), s.Settings()
		return nil
	}))
}

// ListSettings returns the pushed settings' history.
func (b *Broker) ListSettings(ctx context.Context, _ *pb.ListSettingsRequest) (*pb.ListSettingsResponse, error) {
	res := &pb.ListSettingsResponse{}
	return reply(res, b.view(ctx, 0, func(s *state.State) error {
		res.Settings = s.History()
		return nil
	}))
}

// List returns the nodes, or those that changed since a version of this epoch.
func (b *Broker) List(ctx context.Context, req *pb.ListRequest) (*pb.ListResponse, error) {
	res := &pb.ListResponse{}
	err := b.view(ctx, req.GetMinEpoch(), func(s *state.State) error {
		version := req.GetVersion()
		if version < s.Epoch().GetVersion() {
			version = 0
		}
		res.Delta = b.since(version)
		return nil
	})
	if err != nil {
		return nil, err
	}
	res.Delta, err = b.encodeOnce(res.Delta)
	return reply(res, err)
}

// since is State.Since, with the full list from the cache if that is up to date.
func (b *Broker) since(version uint64) *pb.Delta {
	s := b.replica.State
	if version == 0 && b.full.GetVersion() == s.Version() {
		return b.full
	}
	return s.Since(version)
}

// encodeOnce caches a full list with its nodes already encoded, since a fleet
// that starts together asks for the same one many times. They travel as unknown
// fields, which are the same bytes on the wire. It is called without the lock.
func (b *Broker) encodeOnce(d *pb.Delta) (*pb.Delta, error) {
	if !d.GetFull() || len(d.GetNodes()) == 0 {
		return d, nil
	}
	nodes, err := proto.Marshal(&pb.Delta{Nodes: d.GetNodes()})
	if err != nil {
		return nil, err
	}
	d = &pb.Delta{Epoch: d.GetEpoch(), Version: d.GetVersion(), Full: true}
	d.ProtoReflect().SetUnknown(nodes)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.full = d
	return d, nil
}
