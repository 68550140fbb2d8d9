package journal

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/weirflow/weir/registry/internal/heldlog"
	"github.com/weirflow/weir/registry/internal/memlog"
	"github.com/weirflow/weir/registry/internal/pb"
)

func claim(term, writer, after uint64) *pb.Record {
	return &pb.Record{Kind: &pb.Record_Claim{Claim: &pb.Claim{Term: term, After: after, Leader: &pb.Leader{Writer: writer}}}}
}

// entry sets the settings' version, which shows the last entry that counted.
func entry(term, sequence, version uint64) *pb.Record {
	change := &pb.Change{Kind: &pb.Change_Settings{Settings: &pb.Settings{Version: version}}}
	return &pb.Record{Kind: &pb.Record_Entry{Entry: &pb.Entry{Term: term, Sequence: sequence, Changes: []*pb.Change{change}}}}
}

func chunk(position int64, term, sequence, version uint64) *pb.Record {
	data, _ := proto.Marshal(&pb.Snapshot{Term: term, Sequence: sequence, Settings: &pb.Settings{Version: version}})
	return &pb.Record{Kind: &pb.Record_Chunk{Chunk: &pb.Chunk{Position: position, Count: 1, Data: data}}}
}

func TestReplicaAppliesOnlyValidRecords(t *testing.T) {
	for _, tc := range []struct {
		name          string
		first         int64
		records       []*pb.Record
		term, version uint64
	}{
		{"an older term is ignored", 0, []*pb.Record{claim(1, 1, 0), entry(1, 1, 1), claim(2, 2, 1), entry(1, 2, 2)}, 2, 1},
		{"a copy is ignored", 0, []*pb.Record{claim(1, 1, 0), entry(1, 1, 1), entry(1, 2, 2), entry(1, 1, 1)}, 1, 2},
		{"a gap voids the rest", 0, []*pb.Record{claim(1, 1, 0), entry(1, 1, 1), entry(1, 3, 3), entry(1, 4, 4)}, 1, 1},
		{"a claim that missed an entry is ignored", 0, []*pb.Record{claim(1, 1, 0), entry(1, 1, 1), claim(2, 2, 0)}, 1, 1},
		{"unless it is the leader's own", 0, []*pb.Record{claim(1, 1, 0), entry(1, 1, 1), claim(2, 1, 0)}, 2, 1},
		{"records between a snapshot's position and itself count", 10, []*pb.Record{entry(3, 8, 8), chunk(9, 3, 7, 7)}, 3, 8},
		{"a snapshot from before the start is no use", 10, []*pb.Record{chunk(5, 2, 1, 1), entry(3, 7, 7), chunk(11, 3, 7, 7)}, 3, 7},
		{"a late snapshot undoes nothing", 10, []*pb.Record{chunk(9, 3, 7, 7), entry(3, 8, 8), chunk(9, 3, 7, 7)}, 3, 8},
	} {
		t.Run(tc.name, func(t *testing.T) {
			r := NewReplica()
			for i, record := range tc.records {
				r.Read(tc.first+int64(i), record)
			}
			if version := r.State.Settings().GetVersion(); r.Term != tc.term || version != tc.version {
				t.Errorf("got term %d and version %d, want %d and %d", r.Term, version, tc.term, tc.version)
			}
		})
	}
}

func TestSnapshotIsChunkedWhenLarge(t *testing.T) {
	log, document := heldlog.To(memlog.New()), bytes.Repeat([]byte("weir"), chunkBytes/2)
	if err := Write(t.Context(), log, claim(1, 1, 0)); err != nil {
		t.Fatal(err)
	}
	if err := Compact(t.Context(), log, 1, 0, &pb.Snapshot{Term: 1, Settings: &pb.Settings{Document: document}}); err != nil {
		t.Fatal(err)
	}
	first, records := log.Records()
	r := NewReplica()
	for i, data := range records {
		record, err := Decode(data)
		if err != nil || r.Position >= 0 && r.State != nil {
			t.Fatalf("before chunk %d: state %v, error %v", i, r.State != nil, err)
		}
		r.Read(first+int64(i), record)
	}
	if first != 1 || len(records) != 3 || !bytes.Equal(r.State.Settings().GetDocument(), document) {
		t.Errorf("%d chunks from position %d did not restore the document", len(records), first)
	}
}

func FuzzRead(f *testing.F) {
	for _, record := range []*pb.Record{claim(2, 2, 0), entry(1, 1, 1), chunk(9, 3, 7, 7)} {
		data, _ := Encode(record)
		f.Add(data, true)
		f.Add(data, false)
	}
	f.Fuzz(func(t *testing.T, data []byte, trimmed bool) {
		record, _ := Decode(data)
		r := NewReplica()
		if !trimmed {
			r.Read(0, claim(1, 1, 0))
		}
		if r.Read(1, record); r.State != nil && r.State.Clone().Version() != r.State.Since(1).GetVersion() {
			t.Error("a copy has another version")
		}
	})
}
