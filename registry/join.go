package registry

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"strings"
	"time"
	"unicode"

	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/rpc"
	"github.com/weirflow/weir/registry/internal/state"
)

// nameGrace is how long a new process waits for the registry to notice that the
// last one with its name has gone.
const nameGrace = 2 * time.Second

// Standing is a joined node's status in the registry.
type Standing struct {
	Node    Node          // as at its registration; zero if a ban kept it from registering
	Lease   time.Duration // the longest that a lease lasts
	Drained bool          // it should hand its work over
	Banned  bool          // it should stop, and its lease will not be renewed
}

// Member describes a process to Join. Its functions may be nil. They are called
// one at a time.
type Member struct {
	Registration
	// OnStanding is called on each contact with a leader, and on each change.
	OnStanding func(Standing)
	// OnSettings is called for each new version, before OnStanding. The registry
	// is told which version the node runs, and why it refused one.
	OnSettings func(Settings) error
	// OnError is called for each failure after which Join tries again.
	OnError func(error)
}

// Join keeps a process registered until ctx ends: it renews the lease, follows
// the leader, and registers again if the lease is lost. It outlasts outages and
// bans, and fails only with ErrNameInUse or ErrInvalid.
//
// The node keeps its slot after Join returns, for the next process with its
// name. Shutdown gives the slot up.
func (c *Client) Join(ctx context.Context, m Member) error {
	m.Instance = cmp.Or(m.Instance, rand.Text())
	j := &joinState{client: c, options: m}
	var refusedAt time.Time
	for failures := 0; ; failures++ {
		began := time.Now()
		err := j.session(ctx)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrInvalid):
			return err
		case errors.Is(err, ErrNameInUse):
			if refusedAt = cmp.Or(refusedAt, time.Now()); j.registered || time.Since(refusedAt) >= nameGrace {
				return err
			}
		case errors.Is(err, ErrBanned):
			j.announce(false, true)
		case m.OnError != nil:
			m.OnError(err)
		}
		if time.Since(began) > time.Second {
			failures = 0
		}
		rpc.Pause(ctx, failures)
	}
}

// joinState is what a node remembers from one session to the next.
type joinState struct {
	client     *Client
	options    Member
	registered bool
	node       Node
	lease      time.Duration
	seen       Settings
	running    *pb.Subscription
}

func (j *joinState) announce(drained, banned bool) {
	if j.options.OnStanding != nil {
		j.options.OnStanding(Standing{Node: j.node, Lease: j.lease, Drained: drained, Banned: banned})
	}
}

// session registers, and then listens and renews until either fails.
func (j *joinState) session(ctx context.Context) error {
	res, err := attempt(ctx, j.client, api.Register, &pb.RegisterRequest{Registration: j.options.wire(), Rejoin: j.registered})
	if err != nil {
		return err
	}
	j.registered, j.node = true, nodeOf(res.GetNode())
	j.lease = 2 * time.Duration(res.GetEpoch().GetNextEnd()-res.GetEpoch().GetEnd()) * time.Millisecond
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return j.listen(ctx, res.GetNode().GetSubscription()) })
	g.Go(func() error { return j.renew(ctx, res.GetEpoch(), res.GetNow()) })
	return g.Wait()
}

// renew extends the lease at a random time in the first half of each epoch. It
// goes by the leader's clock, which need not agree with ours.
func (j *joinState) renew(ctx context.Context, epoch *pb.Epoch, now int64) error {
	for {
		spread := max(epoch.GetNextEnd()-epoch.GetEnd(), 2) / 2
		wait := max(epoch.GetEnd()-now, 0) + mathrand.N(spread)
		select {
		case <-time.After(time.Duration(wait) * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
		res, err := attempt(ctx, j.client, api.Extend, &pb.ExtendRequest{Grant: j.node.grant()})
		if err != nil {
			return err
		}
		epoch, now = res.GetEpoch(), res.GetNow()
	}
}

func (j *joinState) listen(ctx context.Context, reported *pb.Subscription) error {
	s := j.client.pool.Current()
	stream, err := s.Attach(ctx, &pb.AttachRequest{Grant: j.node.grant()})
	if err != nil {
		return j.client.failed(ctx, s, err)
	}
	for {
		res, err := stream.Recv()
		if err != nil {
			return j.client.failed(ctx, s, err)
		}
		if res.GetSettings() != nil {
			j.applySettings(settingsOf(res.GetSettings()))
		}
		j.announce(res.GetDrained(), res.GetBanned())
		changed := j.running.GetVersion() != reported.GetVersion() || j.running.GetError() != reported.GetError()
		if changed && j.options.OnSettings != nil {
			req := &pb.UpdateSubscriptionRequest{Grant: j.node.grant(), Subscription: j.running}
			if _, err := attempt(ctx, j.client, api.UpdateSubscription, req); err != nil {
				return err
			}
			reported = j.running
		}
	}
}

func (j *joinState) applySettings(s Settings) {
	if j.options.OnSettings == nil || s.Version == j.seen.Version && bytes.Equal(s.Document, j.seen.Document) {
		return
	}
	j.seen = s
	if err := j.options.OnSettings(s); err != nil {
		j.running = &pb.Subscription{Version: j.running.GetVersion(), Error: oneLine(fmt.Sprintf("version %d: %v", s.Version, err))}
	} else {
		j.running = &pb.Subscription{Version: s.Version}
	}
}

// oneLine fits any text to what the registry accepts.
func oneLine(text string) string {
	text = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
	return strings.ToValidUTF8(text[:min(len(text), state.MaxText)], "")
}
