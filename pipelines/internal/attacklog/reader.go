// Package attacklog keeps the records of attacks in weir.attacks, a topic of one
// partition that has the latest state of each attack under its id.
//
// A detector that becomes active first appends a claim, whose offset is its term.
// Every record names its writer's term, and readers ignore those of a term that a
// later claim has ended. So a detector that was paused, and wakes up replaced,
// changes nothing.
package attacklog

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

const version = 1

// entry is a record's value. With no attack, it erases its key.
type entry struct {
	Version int            `json:"version"`
	Claim   bool           `json:"claim,omitempty"`
	Term    int64          `json:"term"`
	Attack  *attack.Attack `json:"attack,omitempty"`
}

// Reader holds the stored attacks, for any process. List, Get and Changed are safe
// to call while it reads.
type Reader struct {
	log statelog.Reader

	mu         sync.Mutex
	term       int64
	attacks    map[string]*attack.Attack
	sizes      map[string]int
	read       int             // bytes since the topic was last shortened, roughly
	stale      map[string]bool // after a trim: the attacks that may have been erased unseen
	unreadable int
	changed    chan struct{}
}

// NewReader returns a Reader that has read nothing. It sets the topic's name itself.
func NewReader(topic statelog.Topic) *Reader {
	topic.Name = schemas.TopicAttacks
	r := &Reader{attacks: map[string]*attack.Attack{}, sizes: map[string]int{}, changed: make(chan struct{})}
	r.log = statelog.Reader{Topic: topic, Take: r.take, Restart: r.restart, CaughtUp: r.notify}
	return r
}

// CatchUp reads what the topic holds now. A topic that does not exist is empty.
func (r *Reader) CatchUp(ctx context.Context) error { return r.log.CatchUp(ctx) }

// Follow reads the topic until ctx ends.
func (r *Reader) Follow(ctx context.Context) { r.log.Follow(ctx) }

func (r *Reader) take(record *kgo.Record) {
	var e entry
	err := json.Unmarshal(record.Value, &e)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.read += len(record.Value)
	switch {
	case err != nil || e.Version != version:
		r.unreadable++
	case e.Claim:
		r.term = record.Offset
	case e.Term < r.term:
	case e.Attack == nil:
		r.term = e.Term
		r.erase(string(record.Key))
		if len(record.Key) == 0 { // part of a snapshot, which replaces all before
			r.read = 0
		}
	default:
		r.term = e.Term
		r.attacks[e.Attack.ID], r.sizes[e.Attack.ID] = e.Attack, len(record.Value)
		delete(r.stale, e.Attack.ID)
	}
}

func (r *Reader) erase(id string) {
	delete(r.attacks, id)
	delete(r.sizes, id)
}

func (r *Reader) restart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stale = map[string]bool{}
	for id := range r.attacks {
		r.stale[id] = true
	}
}

func (r *Reader) notify() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id := range r.stale {
		r.erase(id)
	}
	r.stale = nil
	close(r.changed)
	r.changed = make(chan struct{})
}

// Changed returns a channel that is closed at the next change. Call it before List.
func (r *Reader) Changed() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.changed
}

// List returns the attacks, the latest start first. They never change.
func (r *Reader) List() []*attack.Attack {
	r.mu.Lock()
	list := slices.Collect(maps.Values(r.attacks))
	r.mu.Unlock()
	slices.SortFunc(list, func(a, b *attack.Attack) int { return cmp.Or(b.Start.Compare(a.Start), cmp.Compare(a.ID, b.ID)) })
	return list
}

// Get returns an attack, or nil.
func (r *Reader) Get(id string) *attack.Attack {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.attacks[id]
}

// Unreadable returns how many records were damaged, or from a newer release.
func (r *Reader) Unreadable() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unreadable
}
