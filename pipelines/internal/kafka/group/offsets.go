package group

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

const commitVersion = 2

// Commit is a partition's committed offset and its metadata. Every record before
// Offset is stored. If Until is greater, [Offset, Until) is declared, and may or
// may not be stored.
type Commit struct {
	Offset  int64    `json:"-"`
	Version int      `json:"weir"`  // 0 if no worker wrote it: it expired, or someone reset it
	Topic   []byte   `json:"topic"` // the id that Kafka gave the topic
	Log     []byte   `json:"log"`   // the id that rows and checkpoints carry; version 1 used Topic
	From    int64    `json:"from"`  // Offset again, since tools that move an offset may keep its metadata
	Until   int64    `json:"until"`
	Last    Checksum `json:"last,omitzero"` // of the record before Until, if known
	// Held is the receive time of the oldest data before Offset that still waits
	// for its template, and so for the routes of that time. It is 0 if none does.
	Held schemas.Timestamp `json:"held,omitempty"`
	// Notes is whatever else the owner wants the next one to know.
	Notes json.RawMessage `json:"notes,omitempty"`
}

// LogID returns the id under which the records of a topic are stored.
func (c Commit) LogID(topic [16]byte) [16]byte {
	if bytes.Equal(c.Topic, topic[:]) {
		return [16]byte(c.Log)
	}
	return topic
}

// Checksum tells whether a record is still the same.
type Checksum struct {
	CRC      uint32 `json:"crc"`
	Produced int64  `json:"produced"` // in Unix milliseconds
}

// ChecksumOf returns a record's checksum.
func ChecksumOf(r *kgo.Record) Checksum {
	return Checksum{crc32.ChecksumIEEE(r.Value), r.Timestamp.UnixMilli()}
}

func parseCommit(offset kadm.Offset) Commit {
	var c Commit
	err := json.Unmarshal([]byte(offset.Metadata), &c)
	if c.Version == 1 {
		c.Log, c.From = c.Topic, offset.At
	}
	// A later version must be refused, not taken for no commit, even if its fields have other types.
	if c.Version <= commitVersion && (err != nil || c.From != offset.At || len(c.Log) != 16) {
		c = Commit{}
	}
	c.Offset = offset.At
	return c
}

func (c Commit) metadata() string {
	c.Version, c.From = commitVersion, c.Offset
	text, _ := json.Marshal(c) // it has only numbers, bytes and JSON
	return string(text)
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
	committed, err := kafka.Committed(ctx, o.Client, o.Group)
	if err != nil {
		return Commit{}, err
	}
	offset, found := committed.Lookup(o.Topic, o.Partition)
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
func (o Offsets) Write(ctx context.Context, next Commit) (err error) {
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		// A commit from outside any generation is an administrator's, which nothing fences.
		if request.Generation < 0 || len(request.Topics) != 1 {
			return kerr.UnknownMemberID
		}
		if o.Fence != nil && !o.Fence.covers(request.Generation) {
			return errMissedRebalance
		}
		request.Topics[0].Partitions[0].Metadata = new(next.metadata())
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
		return fmt.Errorf("committing offset %d: %w", next.Offset, kafka.Denied(err, "Read", o.Group))
	}
	return nil
}

// WriteUnfenced commits an offset in a group that has no members.
func (o Offsets) WriteUnfenced(ctx context.Context, next Commit) error {
	return kafka.Commit(ctx, o.Client, o.Group, kadm.Offset{Topic: o.Topic, Partition: o.Partition, At: next.Offset, LeaderEpoch: -1, Metadata: next.metadata()})
}
