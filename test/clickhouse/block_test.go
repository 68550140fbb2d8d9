//go:build suite

package clickhouse

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
)

// block is a block whose columns are kept as the bytes that they came as. The
// protocol and the Native format differ only in what stands between those.
type block struct {
	rows    int
	columns []rawColumn
}

type rawColumn struct {
	name, typ string
	data      []byte
	decoded   column.Interface
}

// reader remembers the bytes that were decoded. It hands them out one at a time,
// so that the decoder's buffer holds none ahead.
type reader struct {
	*proto.Reader
	source io.ByteReader
	taken  []byte
}

func newReader(source io.ByteReader) *reader {
	r := &reader{source: source}
	r.Reader = proto.NewReader(r)
	return r
}

func (r *reader) Read(p []byte) (int, error) {
	b, err := r.source.ReadByte()
	if err != nil {
		return 0, err
	}
	p[0], r.taken = b, append(r.taken, b)
	return 1, nil
}

func (r *reader) block(onWire bool) (b block, err error) {
	if onWire {
		err = new(proto.BlockInfo).Decode(r.Reader)
	}
	count, countErr := r.Int()
	rows, rowsErr := r.Int()
	b.rows, b.columns = rows, make([]rawColumn, count)
	err = errors.Join(err, countErr, rowsErr)
	for i := 0; i < count && err == nil; i++ {
		b.columns[i], err = r.column(rows, onWire)
	}
	return b, err
}

func (r *reader) column(rows int, onWire bool) (c rawColumn, err error) {
	name, nameErr := r.Str()
	typ, typeErr := r.Str()
	if onWire {
		_, err = r.Bool() // whether it is serialised sparsely, which no client does
	}
	c = rawColumn{name: name, typ: typ}
	if err := errors.Join(nameErr, typeErr, err); err != nil || rows == 0 {
		return c, err
	}
	if c.decoded, err = column.Type(typ).Column(name, &column.ServerContext{Timezone: time.UTC}); err != nil {
		return c, err
	}
	r.taken = nil
	if prefixed, ok := c.decoded.(column.CustomSerialization); ok {
		err = prefixed.ReadStatePrefix(r.Reader)
	}
	err = errors.Join(err, c.decoded.Decode(r.Reader, rows))
	c.data = r.taken
	return c, err
}

func (b block) encode(out *proto.Buffer, onWire bool) {
	if onWire {
		proto.ServerCodeData.Encode(out)
		out.PutString("")
		proto.BlockInfo{BucketNum: -1}.Encode(out)
	}
	out.PutInt(len(b.columns))
	out.PutInt(b.rows)
	for _, c := range b.columns {
		out.PutString(c.name)
		out.PutString(c.typ)
		if onWire {
			out.PutBool(false)
		}
		out.PutRaw(c.data)
	}
}

func parseNative(native []byte) (blocks []block, err error) {
	source := bytes.NewReader(native)
	for r := newReader(source); source.Len() > 0 && err == nil; {
		var b block
		b, err = r.block(false)
		blocks = append(blocks, b)
	}
	return blocks, err
}
