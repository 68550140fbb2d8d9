// Package gaps remembers which of a partition's flows were stored without an
// exporter's first poll or a router's first table, until a replay repairs them.
//
// The list travels in the partition's commits, so it outlives its worker.
package gaps

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/weirflow/weir/pipelines/internal/kafka/group"
	"github.com/weirflow/weir/schemas"
)

// maxNotes keeps a commit's metadata below the 4,096 bytes that a broker takes by default.
const maxNotes = 3000

// ReplaySuffix turns the workers' group name into that of the group in which a replay says what it did.
const ReplaySuffix = ".replay"

// Kind is what some flows lacked.
type Kind string

// The kinds of gap.
const (
	Poll       Kind = "poll"
	Route      Kind = "route"
	WholeTable Kind = "table" // they have a route, and a longer prefix may follow
	Repairable Kind = "repairable"
)

// Subject is what flows wait for: an exporter or a router. A Repairable gap has none.
type Subject struct {
	Kind Kind       `json:"kind"`
	Site string     `json:"site,omitzero"`
	Addr netip.Addr `json:"addr,omitzero"`
}

// Gap is the flows that lacked one thing.
type Gap struct {
	Subject
	From   schemas.Timestamp `json:"from"`
	To     schemas.Timestamp `json:"to"`
	Offset int64             `json:"offset"` // the highest
	// Reached is how far the router's table had come for the first of them.
	Reached schemas.Timestamp `json:"reached,omitzero"`
}

// Command returns the command that repairs the gap.
func (g Gap) Command() string {
	return fmt.Sprintf("weir replay --from %s --to %s", g.From.Time().UTC().Format(time.RFC3339), g.To.Time().Add(time.Second).UTC().Format(time.RFC3339))
}

// List has at most one gap for each subject.
type List []Gap

// Parse reads a commit's notes.
func Parse(notes json.RawMessage) (l List) {
	if json.Unmarshal(notes, &l) != nil {
		return nil
	}
	return l
}

// Add merges a gap into the list.
func (l *List) Add(g Gap) {
	i := slices.IndexFunc(*l, func(old Gap) bool { return old.Subject == g.Subject })
	if i < 0 {
		*l = append(*l, g)
		return
	}
	old := &(*l)[i]
	old.From, old.To, old.Offset = min(old.From, g.From), max(old.To, g.To), max(old.Offset, g.Offset)
}

// Update asks about each gap whether what it lacked has come, and whether it still
// may. It forgets what Kafka no longer holds, which is all before oldest.
func (l *List) Update(oldest schemas.Timestamp, state func(Gap) (arrived, expected bool)) {
	var next List
	for _, g := range *l {
		if g.From = max(g.From, oldest); g.To < oldest {
			continue
		}
		if g.Kind != Repairable {
			if arrived, expected := state(g); arrived {
				g.Subject, g.Reached = Subject{Kind: Repairable}, 0
			} else if !expected {
				continue
			}
		}
		next.Add(g)
	}
	*l = next
}

// Notes returns the list for a commit. Gaps that don't fit count as repairable.
func (l List) Notes() json.RawMessage {
	if len(l) == 0 {
		return nil
	}
	for keep := min(len(l), 20); ; keep-- {
		short := slices.Clone(l[:keep])
		for _, g := range l[keep:] {
			short.Add(Gap{Subject: Subject{Kind: Repairable}, From: g.From, To: g.To, Offset: g.Offset})
		}
		if notes, _ := json.Marshal(short); len(notes) <= maxNotes { // it has only text and numbers
			return notes
		}
	}
}

// Repairable returns the flows that a replay would repair now.
func (l List) Repairable() (Gap, bool) {
	if i := slices.IndexFunc(l, func(g Gap) bool { return g.Kind == Repairable }); i >= 0 {
		return l[i], true
	}
	return Gap{}, false
}

// Replayed tells a partition's owner that the flows of [from, to) before an offset have been replayed.
func Replayed(ctx context.Context, partition group.Offsets, log [16]byte, from, to time.Time, offset int64) error {
	partition.Group += ReplaySuffix
	notes := List{{From: schemas.At(from), To: schemas.At(to)}}.Notes()
	return partition.WriteUnfenced(ctx, group.Commit{Log: log[:], Offset: offset, Notes: notes})
}

// DropReplayed forgets the repairable flows if the last replay covered them.
func (l *List) DropReplayed(ctx context.Context, partition group.Offsets) error {
	partition.Group += ReplaySuffix
	c, err := partition.Read(ctx)
	for _, done := range Parse(c.Notes) {
		*l = slices.DeleteFunc(*l, func(g Gap) bool {
			return g.Kind == Repairable && done.From <= g.From && g.To < done.To && g.Offset < c.Offset
		})
	}
	return err
}
