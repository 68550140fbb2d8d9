package group

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/schemas"
)

const commitVersion = 1

// Commit is a partition's committed offset and its metadata. Every record before
// Offset is stored. If Until is greater, [Offset, Until) is declared, and may or
// may not be stored.
type Commit struct {
	Offset  int64  `json:"-"`
	Version int    `json:"weir"` // 0 if no worker wrote it: it expired, or someone reset it
	Topic   []byte `json:"topic"`
	Until   int64  `json:"until"`
	// Held is the receive time of the oldest data before Offset that still waits
	// for its template, and so for the routes of that time. It is 0 if none does.
	Held schemas.Timestamp `json:"held,omitempty"`
}

func parseCommit(offset kadm.Offset) Commit {
	var m Commit
	// A later version must be refused, not taken for no commit, even if its fields have other types.
	if json.Unmarshal([]byte(offset.Metadata), &m) != nil && m.Version <= commitVersion {
		m = Commit{}
	}
	m.Offset = offset.At
	return m
}

// Offsets reads and writes one partition's commit.
type Offsets struct {
	Client    *kgo.Client      // the group's
	Fence     *GenerationFence // the same member's
	Group     string
	Topic     string
	Partition int32
}

// Read returns the last commit, or the zero Commit.
func (o Offsets) Read(ctx context.Context) (Commit, error) {
	committed, err := kadm.NewClient(o.Client).FetchOffsets(ctx, o.Group)
	offset, found := committed.Lookup(o.Topic, o.Partition)
	if err = errors.Join(err, offset.Err); err != nil {
		return Commit{}, fmt.Errorf("reading the committed offset: %w", err)
	}
	if !found || offset.At < 0 {
		return Commit{}, nil
	}
	read := parseCommit(offset.Offset)
	if read.Version > commitVersion {
		return Commit{}, fmt.Errorf("a newer Weir committed this partition's offset (format %d): upgrade this worker", read.Version)
	}
	return read, nil
}

// Write commits an offset. The group refuses it unless this worker is a member of
// its current generation.
func (o Offsets) Write(ctx context.Context, next Commit) error {
	next.Version = commitVersion
	metadata, err := json.Marshal(next)
	if err != nil {
		return err
	}
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		// A commit from outside any generation is an administrator's, which nothing fences.
		if request.Generation < 0 || len(request.Topics) != 1 {
			return kerr.UnknownMemberID
		}
		if o.Fence != nil && !o.Fence.covers(request.Generation) {
			return errMissedRebalance
		}
		request.Topics[0].Partitions[0].Metadata = new(string(metadata))
		return nil
	})
	offsets := map[string]map[int32]kgo.EpochOffset{o.Topic: {o.Partition: {Epoch: -1, Offset: next.Offset}}}
	o.Client.CommitOffsetsSync(ctx, offsets,
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, failure error) {
			switch {
			case failure != nil:
				err = failure
			case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
				err = errors.New("the broker's reply does not name the partition")
			default:
				err = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
			}
		})
	if err != nil {
		return fmt.Errorf("committing offset %d: %w", next.Offset, err)
	}
	return nil
}
