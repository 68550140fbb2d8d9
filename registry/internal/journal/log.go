// Package journal derives one history from a log that any server can append to. Every reader
// decides by the same rules which records are valid, so the storage needs no locks or
// transactions.
package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/weirflow/weir/registry/internal/pb"
)

// Log is the storage. registry.Log states what it must promise.
type Log interface {
	Append(ctx context.Context, record []byte, done func(error))
	Follow(ctx context.Context, each func(position int64, record []byte) error) error
	End(ctx context.Context) (int64, error)
	Trim(ctx context.Context, before int64) error
}

const (
	magic      = "WRL"
	format     = 2 // 1 lacks the history of the settings, and reads the same otherwise
	chunkBytes = 512 << 10
)

// ErrForeign marks a record that no registry wrote. Readers skip it.
var ErrForeign = errors.New("not a registry record")

// Encode returns a record's stored form.
func Encode(r *pb.Record) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(append([]byte(magic), format), r)
}

// Decode reads a stored record.
func Decode(b []byte) (*pb.Record, error) {
	if len(b) <= len(magic) || string(b[:len(magic)]) != magic {
		return nil, ErrForeign
	}
	if got := b[len(magic)]; got < 1 || got > format {
		return nil, fmt.Errorf("the log has format %d and this build reads up to format %d; upgrade it", got, format)
	}
	r := &pb.Record{}
	if err := proto.Unmarshal(b[len(magic)+1:], r); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrForeign, err)
	}
	return r, nil
}

// Compact appends a snapshot of the log up to a position, and once all of it is
// durable trims what it replaces.
//
// A snapshot needs no fencing: it is a fact about the log, true whoever writes
// it and whenever it arrives.
func Compact(ctx context.Context, log Log, writer uint64, position int64, snap *pb.Snapshot) error {
	data, err := proto.Marshal(snap)
	if err != nil {
		return err
	}
	parts := slices.Collect(slices.Chunk(data, chunkBytes))
	for i, part := range parts {
		chunk := &pb.Chunk{Writer: writer, Position: position, Index: uint32(i), Count: uint32(len(parts)), Data: part}
		if err := Write(ctx, log, &pb.Record{Kind: &pb.Record_Chunk{Chunk: chunk}}); err != nil {
			return err
		}
	}
	return log.Trim(ctx, position+1)
}

// Write appends a record and waits until it is durable.
func Write(ctx context.Context, log Log, r *pb.Record) error {
	record, err := Encode(r)
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	log.Append(ctx, record, func(err error) { done <- err })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
