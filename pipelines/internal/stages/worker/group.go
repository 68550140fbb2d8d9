package worker

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// runInGroup keeps the worker in its group, as the registry directs, until ctx ends.
func (w *worker) runInGroup(ctx context.Context) error {
	for ctx.Err() == nil {
		membership, changed := w.env.Control.State()
		if membership.Paused == "" {
			if err := w.session(ctx, membership, changed); err != nil {
				return err
			}
			continue
		}
		w.env.Log.Info("taking no partitions", "reason", membership.Paused)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil
}

// session keeps the worker in the group until ctx ends, its membership changes or it fails.
func (w *worker) session(ctx context.Context, m stage.Membership, changed <-chan struct{}) error {
	conf := &w.env.Config.Worker
	member, err := group.Join(w.env.Kafka, w.env.Log, group.Group{
		Name: conf.Group, Topic: schemas.TopicFlows, Session: max(conf.SessionTimeout, m.SessionTimeout), Slot: m.Slot, Work: w.own,
	})
	if err != nil {
		return err
	}
	// A static member keeps its partitions across a restart, unless its broker stops with it.
	leave := w.env.Runs.Broker
	select {
	case <-ctx.Done():
	case <-changed:
		leave = true
	case err = <-member.Failed():
		leave = false
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), group.RebalanceTimeout)
	defer cancel()
	member.Close()
	if leave && m.Slot != "" {
		if _, err := kadm.NewClient(w.admin).LeaveGroup(closing, kadm.LeaveGroup(conf.Group).InstanceIDs(m.Slot)); err != nil {
			w.env.Log.Warn("could not leave the group; the partitions move when the session times out", "error", err)
		}
	}
	return err
}
