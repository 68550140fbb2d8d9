package state

import (
	"bytes"
	"slices"

	"github.com/weirflow/weir/registry/internal/pb"
)

// The bounds of the history, which leave out the newest settings.
const (
	maxHistory      = 50
	maxHistoryBytes = 2 << 20
)

// PushSettings executes a push, and returns the document's version. An equal
// document keeps the version that it has, unless it is a copy of another upstream version.
func (s *State) PushSettings(document []byte, source *pb.Source, now int64) (uint64, *pb.Change) {
	upstream := source.GetUpstream()
	if bytes.Equal(document, s.settings.GetDocument()) && (upstream == 0 || upstream == s.settings.GetSource().GetUpstream()) {
		return s.settings.GetVersion(), nil
	}
	next := &pb.Settings{
		Version: s.settings.GetVersion() + 1, Document: document, Time: now,
		Source: &pb.Source{Author: source.GetAuthor(), Restores: source.GetRestores(), Upstream: upstream},
	}
	return next.Version, &pb.Change{Kind: &pb.Change_Settings{Settings: next}}
}

// History returns the versions that are kept, oldest first. The last is in force.
func (s *State) History() []*pb.Settings {
	if s.settings.GetVersion() == 0 {
		return nil
	}
	return slices.Concat(s.history, []*pb.Settings{s.settings})
}

// applySettings moves the settings in force into the history, and forgets the oldest that do not fit.
func (s *State) applySettings(next *pb.Settings) {
	history, size := s.History(), 0
	for _, old := range history {
		size += len(old.GetDocument())
	}
	for len(history) > maxHistory || size > maxHistoryBytes {
		size -= len(history[0].GetDocument())
		history = slices.Delete(history, 0, 1)
	}
	s.history, s.settings = history, next
}
