package relay

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/kafka"
)

// bookmarkSlack is how far out of order timestamps may be around a bookmarked record.
const bookmarkSlack = 10 * time.Minute

// bookmark identifies the last record that an importer has of a partition, from when the
// source topic had another id. Upgrading a broker or moving to a mirror changes the id but
// keeps the records, so the exporter looks for that record and continues after it. If the
// record is not there, the topic is a new one, and is sent whole.
type bookmark struct {
	Partition int32
	Offset    int64 // under the other id; a mirror may have moved it
	Timestamp int64
	Digest    [16]byte // of the key and value
}

func bookmarkOf(record *kgo.Record, partition int32, offset int64) bookmark {
	sum := sha256.Sum256(kbin.AppendVarintBytes(kbin.AppendVarintBytes(nil, record.Key), record.Value))
	return bookmark{partition, offset, record.Timestamp.UnixMilli(), [16]byte(sum[:])}
}

// positionUnderOtherID is positionOf, for the same site's topic under any other id.
func (s source) positionUnderOtherID(record *kgo.Record) (partition int32, offset int64, ok bool) {
	value, _ := originHeader(record)
	site := originVersion + "/" + s.site + "/"
	length := len(site) + len(s.id) + 1
	if len(value) < length || !bytes.HasPrefix(value, []byte(site)) {
		return 0, 0, false
	}
	return positionOf(record, value[:length])
}

// awaitEarlierImports waits for any import of the same topic under an id that is no longer
// offered. The last record that such an import writes becomes the bookmark.
func (r *relay) awaitEarlierImports(ctx context.Context, s source) {
	for key, value := range r.sources.Range {
		group, _ := key.(string)
		id, sameTopic := strings.CutPrefix(group, strings.TrimSuffix(s.group(), s.id))
		offered := slices.ContainsFunc(r.node.Nodes(), func(n overlay.NodeInfo) bool {
			return slices.ContainsFunc(n.Offers, func(channel string) bool { return strings.Contains(channel, "/"+id+"/") })
		})
		if token, _ := value.(chan struct{}); sameTopic && id != s.id && !offered {
			select {
			case token <- struct{}{}:
				<-token
			case <-ctx.Done():
			}
		}
	}
}

// offsetAfter returns the offset after a bookmarked record, or the span's start if there is none.
func (e *exporter) offsetAfter(ctx context.Context, b bookmark, held kafka.Span) (int64, error) {
	recent, err := kafka.SpansSince(ctx, e.client, e.topic, time.UnixMilli(max(b.Timestamp, 0)))
	if err != nil || int(b.Partition) >= len(recent) {
		return held.Start, err
	}
	next := held.Start
	inPlace := kafka.Span{Start: max(b.Offset, held.Start), End: min(b.Offset+1, held.End)}
	for _, span := range []kafka.Span{inPlace, {Start: recent[b.Partition].Start, End: held.End}} {
		err := e.env.Kafka.Scan(ctx, e.topic, b.Partition, span, func(record *kgo.Record) error {
			if record.Timestamp.UnixMilli() == b.Timestamp && bookmarkOf(record, b.Partition, b.Offset) == b {
				next = record.Offset + 1
				return kafka.ErrStop
			}
			if record.Timestamp.Sub(time.UnixMilli(b.Timestamp)) > bookmarkSlack {
				return kafka.ErrStop
			}
			return nil
		})
		if err != nil || next > held.Start {
			return next, err
		}
	}
	return next, nil
}
