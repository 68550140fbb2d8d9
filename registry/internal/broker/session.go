package broker

import (
	"context"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

// session is a node's open stream. It is not stored: it says only that the
// process is alive now. There is at most one for each id.
type session struct {
	generation uint64
	wake       chan struct{}
}

// attached reports whether the process that holds n has a stream open.
func (b *Broker) attached(n *pb.Node) bool {
	s := b.sessions[n.GetId()]
	return s != nil && s.generation == n.GetGeneration()
}

// wakeSessions wakes those that a change may concern, which for nil is all.
func (b *Broker) wakeSessions(change *pb.Change) {
	if n := change.GetNode(); n != nil {
		if s := b.sessions[n.GetId()]; s != nil {
			signal(s.wake)
		}
		return
	}
	for _, s := range b.sessions {
		signal(s.wake)
	}
}

// Attach sends a node its standing, now and on each change, until it loses its
// grant, the broker stops leading, or ctx ends.
func (b *Broker) Attach(ctx context.Context, grant *pb.Grant, send func(*pb.AttachResponse) error) error {
	s := &session{generation: grant.GetGeneration(), wake: make(chan struct{}, 1)}
	err := b.view(ctx, 0, func(committed *state.State) error {
		if _, err := committed.Held(grant); err != nil {
			return err
		}
		if old := b.sessions[grant.GetId()]; old != nil {
			signal(old.wake)
		}
		b.sessions[grant.GetId()] = s
		return nil
	})
	if err != nil {
		return err
	}
	defer b.detach(grant.GetId(), s)

	var last *pb.AttachResponse
	for {
		now, err := b.standing(grant, s)
		if err != nil {
			return err
		}
		news := &pb.AttachResponse{Drained: now.Drained, Banned: now.Banned}
		if now.Settings != last.GetSettings() {
			news.Settings = now.Settings
		}
		if news.Settings != nil || now.Drained != last.GetDrained() || now.Banned != last.GetBanned() {
			if err := send(news); err != nil {
				return err
			}
		}
		last = now
		select {
		case <-s.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (b *Broker) standing(grant *pb.Grant, s *session) (*pb.AttachResponse, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.role != leading {
		return nil, unavailable("this registry no longer leads")
	}
	if b.sessions[grant.GetId()] != s {
		return nil, unavailable("a newer stream of this node has replaced this one")
	}
	committed := b.replica.State
	n, err := committed.Held(grant)
	if err != nil {
		return nil, err
	}
	return &pb.AttachResponse{Drained: committed.Drained(n), Banned: committed.Banned(n), Settings: committed.Settings()}, nil
}

func (b *Broker) detach(id uint32, s *session) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.sessions[id] == s {
		delete(b.sessions, id)
	}
}
