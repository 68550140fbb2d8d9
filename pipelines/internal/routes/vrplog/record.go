package vrplog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

// A record is its version, the update's id, the chunk's index, the number of chunks, and the chunk.
const (
	version   = 1
	headerLen = 1 + 8 + 4 + 4
	maxChunks = rpki.MaxUpdateLen/statelog.ChunkSize + 1
	// maxOpen is how many updates may be half read. Only a change of writer makes it two.
	maxOpen = 2
)

func records(u *rpki.Update) (all []*kgo.Record) {
	id := rand.Uint64()
	for _, value := range statelog.Split(u.Append(nil), func(index, count int) []byte {
		b := binary.BigEndian.AppendUint64([]byte{version}, id)
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(b, uint32(index)), uint32(count))
	}) {
		all = append(all, &kgo.Record{Topic: schemas.TopicRPKI, Value: value})
	}
	return all
}

type openUpdate struct {
	statelog.Joiner
	id    uint64
	first int64 // the offset of its first chunk
}

// joiner puts updates together. One whose writer stopped halfway never counts.
type joiner struct{ open []*openUpdate }

// take returns an update and the offset of its start, if the record completes one.
func (j *joiner) take(r *kgo.Record) (u *rpki.Update, first int64, err error) {
	b := r.Value
	if len(b) > 0 && b[0] != version {
		return nil, 0, fmt.Errorf("it has format version %d, and this release reads %d", b[0], version)
	} else if len(b) < headerLen {
		return nil, 0, errors.New("it is cut off")
	}
	id, index, count := binary.BigEndian.Uint64(b[1:]), int(binary.BigEndian.Uint32(b[9:])), int(binary.BigEndian.Uint32(b[13:]))
	if index < 0 || index >= count || count > maxChunks {
		return nil, 0, fmt.Errorf("it claims to be chunk %d of %d", index, count)
	}
	if index == 0 {
		j.open = append([]*openUpdate{{id: id, first: r.Offset}}, j.open[:min(len(j.open), maxOpen-1)]...)
	}
	for _, o := range j.open {
		if o.id == id && o.Add(index, b[headerLen:]) && o.Chunks == count {
			u, err = rpki.ParseUpdate(o.Data)
			o.Data = nil
			return u, o.first, err
		}
	}
	return nil, 0, nil
}
