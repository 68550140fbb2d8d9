// Package registry keeps track of a fleet of processes. It gives each an id, a lease and a
// stable slot name, lists them, and delivers settings to them.
//
// A Server keeps its state in a Log. Servers that share one elect a leader, and
// the rest stand by. A Client calls whichever leads.
package registry

//go:generate go tool -modfile=../tools/go.mod buf generate

import (
	"context"
	"time"
)

// Log is where servers keep their state: one sequence of records, the same for
// all of them. Positions count up from 0. Its methods are called concurrently.
type Log interface {
	// Append adds a record of up to 900 KiB without waiting for it, and calls
	// done once it is durable or has failed. Records arrive in the order of the
	// calls. One that failed may arrive all the same.
	Append(ctx context.Context, record []byte, done func(error))
	// Follow calls each for every durable record from the oldest kept, and waits
	// for more. It returns only with an error: ctx's, each's or its own. It fails
	// rather than skip records that were trimmed before it read them.
	Follow(ctx context.Context, each func(position int64, record []byte) error) error
	// End returns the position after the last durable record.
	End(ctx context.Context) (int64, error)
	// Trim lets the log forget the records before a position.
	Trim(ctx context.Context, before int64) error
}

// Registration is what a process says about itself. Each text may have 253 bytes.
type Registration struct {
	Name     string // the key, which outlasts the process
	Instance string // differs for each process that takes the name; Join makes one up
	Group    string // each group has its own slots
	Host     string // the DNS name to resolve
	Address  string
	Site     string
	Build    string // the version of its software
	Fixed    bool   // it never expires
}

// State is where a node is in its life.
type State string

// A node is active until its lease ends, expired for one epoch, and then removed.
const (
	Active  State = "active"
	Expired State = "expired"
	Removed State = "removed" // seen only in a Delta, with only the id
)

// Node is a registered process.
type Node struct {
	Registration
	ID              uint32
	Generation      uint64 // changes with each grant of the id or a slot to a process
	State           State
	Slot            string    // such as enrich-3; empty after a graceful shutdown
	Deadline        time.Time // the end of the lease; zero for a fixed node
	SettingsVersion uint64    // of the pushed settings that it runs
	SettingsError   string    // why it refused a later version
}

// Epoch is the period in which leases are counted.
type Epoch struct {
	ID                  uint64
	Start, End, NextEnd time.Time
}

// Delta brings a cache of nodes to a version.
type Delta struct {
	Epoch   Epoch
	Version uint64
	Full    bool // Nodes replaces the cache
	Nodes   []Node
}

// IDRange includes both ends.
type IDRange struct{ First, Last uint32 }

// Config is the part of the registry's configuration that callers can change.
type Config struct {
	Epoch        time.Duration // until the next leader, which sets its own
	SlotPrefix   string        // empty means the group's name and a dash
	BannedIDs    []IDRange
	BannedNames  []string
	DrainedNames []string
}

// Settings is a document pushed to the nodes. The registry does not read it.
type Settings struct {
	Version  uint64 // 0 until the first push
	Document []byte
	Time     time.Time // of the push; zero if it is not known
	Source
}

// Source is what a caller says about the settings that it pushes. The registry does not check it.
type Source struct {
	Author   string // up to 253 bytes
	Restores uint64 // the earlier version that they bring back, if any
	Upstream uint64 // their version in the registry that they were copied from, if any
}
