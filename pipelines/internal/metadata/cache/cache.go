// Package cache shares fetched documents through Kafka, so that one fetch serves
// every worker, restart and replay.
//
// The topic is not compacted. Any process may write old documents again and
// delete the records before the oldest one in use. That is safe for many at
// once: a copy keeps its document's time, and readers keep the latest time.
package cache

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

// Receiver is given each document that has new content, with a function that
// decodes its JSON. Calls never overlap.
type Receiver func(key string, decode func(into any) error) error

// Cache is one process's view of the topic. Its Reader fills it.
type Cache struct {
	statelog.Reader
	receive    Receiver
	unreadable func(n uint64)

	mu    sync.Mutex
	state state
}

// New returns an empty Cache. It counts the records that it cannot read with unreadable.
func New(topic statelog.Topic, receive Receiver, unreadable func(n uint64)) *Cache {
	s := &Cache{receive: receive, state: newState(), unreadable: unreadable}
	s.Reader = statelog.Reader{Topic: topic, Take: s.take}
	return s
}

func (s *Cache) take(r *kgo.Record) {
	s.mu.Lock()
	changed, err := s.state.apply(r)
	s.mu.Unlock()
	if changed != nil {
		err = s.receive(string(r.Key), func(into any) error {
			unpacked, err := gzip.NewReader(bytes.NewReader(changed.packed))
			if err != nil {
				return err
			}
			return json.NewDecoder(unpacked).Decode(into)
		})
	}
	if err != nil {
		s.unreadable(1)
		s.Log.Warn("skipped a record of "+schemas.TopicMetadata, "offset", r.Offset, "error", err)
	}
}

// Fetched returns when a key's document was last fetched, or the zero time if there is none.
func (s *Cache) Fetched(key string) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.state.documents[key]; d != nil {
		return d.time.Time()
	}
	return time.Time{}
}

// Put writes a document, as JSON. It reaches this Cache's Receiver as it does all others.
func (s *Cache) Put(ctx context.Context, key string, at time.Time, value any) error {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(packer).Encode(value), packer.Close()); err != nil {
		return err
	}
	if packed.Len() > maxParts*statelog.ChunkSize {
		return fmt.Errorf("it takes more than %d MiB in Kafka", maxParts*statelog.ChunkSize>>20)
	}
	sum := sha256.Sum256(packed.Bytes())
	d := &document{time: schemas.At(at), digest: binary.BigEndian.Uint64(sum[:]), packed: packed.Bytes()}
	records := split(key, d)
	s.mu.Lock()
	if held := s.state.documents[key]; held != nil && held.digest == d.digest {
		records = []*kgo.Record{{Topic: s.Name, Key: []byte(key), Value: record{time: d.time, digest: d.digest}.header()}}
	}
	s.mu.Unlock()
	if err := kafka.Produce(ctx, s.Client, records...); err != nil {
		return fmt.Errorf("writing to %s: %w", schemas.TopicMetadata, err)
	}
	return nil
}

// Trim deletes the records that no reader needs, and writes old documents again
// so that the next Trim can delete more.
func (s *Cache) Trim(ctx context.Context, now time.Time) error {
	s.mu.Lock()
	rewrites, needed := s.state.expire(now)
	s.mu.Unlock()
	if err := kafka.Produce(ctx, s.Client, rewrites...); err != nil {
		return err
	}
	span, err := s.Span(ctx)
	if err != nil || needed <= span.Start || needed >= span.End {
		return err
	}
	return kafka.DeleteBefore(ctx, s.Client, schemas.TopicMetadata, 0, needed)
}
