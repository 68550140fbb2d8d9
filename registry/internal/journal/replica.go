package journal

import (
	"bytes"

	"google.golang.org/protobuf/proto"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

// Replica is the result of reading a log: who leads, and the committed state.
// It does no I/O.
type Replica struct {
	State    *state.State // nil while a trimmed log is read up to its snapshot
	Position int64        // of the last record read; -1 before the first
	Term     uint64
	Sequence uint64 // of the term's last entry
	Leader   *pb.Leader
	Resigned bool

	early  []positioned // what was read while State was nil
	chunks map[snapshotID][][]byte
}

type positioned struct {
	position int64
	record   *pb.Record
}

type snapshotID struct {
	writer   uint64
	position int64
}

// NewReplica returns a replica that has read nothing.
func NewReplica() *Replica { return &Replica{State: state.New(), Position: -1} }

// Read takes the next record, which is nil if it is foreign. It reports whether
// that is a claim or an entry that counts.
func (r *Replica) Read(position int64, record *pb.Record) bool {
	if r.Position < 0 && position > 0 {
		r.State, r.chunks = nil, map[snapshotID][][]byte{}
	}
	r.Position = position
	if r.State == nil {
		r.seekSnapshot(position, record)
		return false
	}
	return r.accept(record)
}

func (r *Replica) accept(record *pb.Record) bool {
	if c := record.GetClaim(); c != nil {
		// A claimant that had not read the newest entry was wrong to think the
		// leader silent. Only the leader itself may restart regardless.
		own := c.GetLeader().GetWriter() == r.Leader.GetWriter()
		if c.GetTerm() != r.Term+1 || c.GetAfter() != r.Sequence && !own {
			return false
		}
		r.Term, r.Sequence, r.Leader, r.Resigned = c.GetTerm(), 0, c.GetLeader(), false
		return true
	}
	// An entry was executed on top of all before it, so a lost one voids the rest of its term.
	e := record.GetEntry()
	if e.GetTerm() != r.Term || e.GetSequence() != r.Sequence+1 || r.Resigned {
		return false
	}
	r.Sequence, r.Resigned = e.GetSequence(), e.GetResign()
	for _, change := range e.GetChanges() {
		r.State.Apply(change)
	}
	return true
}

// seekSnapshot keeps records until it has a whole snapshot that covers all that
// was trimmed, and then reads those that the snapshot does not cover.
func (r *Replica) seekSnapshot(position int64, record *pb.Record) {
	c := record.GetChunk()
	if c == nil {
		r.early = append(r.early, positioned{position, record})
		return
	}
	r.early = append(r.early, positioned{position: position})
	id := snapshotID{c.GetWriter(), c.GetPosition()}
	if id.position+1 < r.early[0].position || int(c.GetIndex()) != len(r.chunks[id]) {
		return
	}
	r.chunks[id] = append(r.chunks[id], c.GetData())
	if c.GetIndex()+1 != c.GetCount() {
		return
	}
	snap := &pb.Snapshot{}
	if proto.Unmarshal(bytes.Join(r.chunks[id], nil), snap) != nil {
		return
	}
	early := r.early
	*r = Replica{
		State: state.Restore(snap), Position: position,
		Term: snap.GetTerm(), Sequence: snap.GetSequence(), Leader: snap.GetLeader(), Resigned: snap.GetResigned(),
	}
	for _, p := range early {
		if p.position > id.position {
			r.accept(p.record)
		}
	}
}

// Snapshot returns what stands for the log up to Position.
func (r *Replica) Snapshot() *pb.Snapshot {
	snap := r.State.Snapshot()
	snap.Term, snap.Sequence, snap.Leader, snap.Resigned = r.Term, r.Sequence, r.Leader, r.Resigned
	return snap
}
