package respond

import (
	"log/slog"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/respond/notify"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

func TestOldAttackIsNotNotifiedAgainWhenItsRecordChanges(t *testing.T) {
	now := time.Unix(2e9, 0)
	ended := func(id string, at time.Time) *attack.Attack {
		return &attack.Attack{ID: id, State: attack.Ended, Updated: now, Events: []attack.Event{{Type: attack.EventEnd, At: at}}}
	}
	a := &active{
		Responder: &Responder{config: &config.Detect{}},
		outbox:    notify.New(telemetry.New(slog.New(slog.DiscardHandler)), nil).Open(nil, nil),
		recent:    []*attack.Attack{ended("new", now), ended("old", now.Add(-48*time.Hour))},
	}
	if events := a.newEvents(now); len(events) != 1 || events[0].Subject != "new" {
		t.Errorf("got %d events, want only that of the new attack", len(events))
	}
}
