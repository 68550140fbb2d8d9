package journal

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/weirflow/weir/registry/internal/pb"
)

// A snapshot of format 1 has no history, so that starts with the snapshot's settings.
func TestDecodeReadsFormat1(t *testing.T) {
	settings := func(version uint64) *pb.Settings {
		return &pb.Settings{Version: version, Document: fmt.Append(nil, "v", version)}
	}
	snapshot, err := proto.Marshal(&pb.Snapshot{Term: 1, Sequence: 4, Settings: settings(3)})
	if err != nil {
		t.Fatal(err)
	}
	replica := NewReplica()
	for i, record := range []*pb.Record{
		{Kind: &pb.Record_Chunk{Chunk: &pb.Chunk{Position: 9, Count: 1, Data: snapshot}}},
		{Kind: &pb.Record_Entry{Entry: &pb.Entry{Term: 1, Sequence: 5, Changes: []*pb.Change{{Kind: &pb.Change_Settings{Settings: settings(4)}}}}}},
	} {
		stored, err := proto.MarshalOptions{}.MarshalAppend([]byte("WRL\x01"), record)
		if err == nil {
			record, err = Decode(stored)
		}
		if err != nil {
			t.Fatal(err)
		}
		replica.Read(int64(10+i), record)
	}
	if h := replica.State.History(); len(h) != 2 || !proto.Equal(h[0], settings(3)) || !proto.Equal(h[1], settings(4)) {
		t.Errorf("got the history %v", h)
	}
}
