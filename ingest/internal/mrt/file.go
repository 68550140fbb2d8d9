// Package mrt reads routing dumps: RFC 6396, with the ADD-PATH subtypes of RFC 8050.
package mrt

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weirflow/weir/schemas"
)

const (
	// MaxRecord is the size of the longest record that is accepted.
	MaxRecord = 512 << 10
	// batchSize is how large a batch grows before it is handed on.
	batchSize = 256 << 10
	headerLen = 12 // time(4) type(2) subtype(2) length(4)
)

// The record types that hold routes.
const (
	typeTableDump   = 12
	typeTableDumpV2 = 13
	typeBGP4MP      = 16
	typeBGP4MPET    = 17
)

type header struct {
	seconds       uint32
	kind, subtype uint16
	length        int // with the header
}

func parseHeader(b []byte) (header, error) {
	h := header{binary.BigEndian.Uint32(b), binary.BigEndian.Uint16(b[4:]), binary.BigEndian.Uint16(b[6:]), 0}
	n := binary.BigEndian.Uint32(b[8:])
	if n > MaxRecord-headerLen {
		return h, fmt.Errorf("an MRT record claims %d bytes, and the limit is %d", n, MaxRecord)
	}
	h.length = headerLen + int(n)
	return h, nil
}

func (h header) isDump() bool { return h.kind == typeTableDump || h.kind == typeTableDumpV2 }

// ErrNotMRT marks a file that does not start like an MRT file.
var ErrNotMRT = errors.New("not an MRT file of routes")

// Open unpacks a file if need be, and checks its first header. MRT has no
// magic number, but no capture file has these values in these places.
func Open(r io.Reader) (*bufio.Reader, error) {
	in := bufio.NewReader(r)
	switch magic, _ := in.Peek(10); {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		unpacked, err := gzip.NewReader(in)
		if err != nil {
			return nil, err
		}
		in = bufio.NewReader(unpacked)
	case bytes.HasPrefix(magic, []byte("BZh")) && bytes.HasSuffix(magic, []byte("1AY&SY")): // "BZh" alone is a time in 2005
		in = bufio.NewReader(bzip2.NewReader(in))
	}
	b, err := in.Peek(headerLen)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotMRT, err)
	}
	h, err := parseHeader(b)
	if known := h.isDump() || h.kind == typeBGP4MP || h.kind == typeBGP4MPET; err != nil || !known || h.subtype > ribGenericAddPath {
		return nil, ErrNotMRT
	}
	return in, nil
}

// Batches cuts a file into batches of whole records. Each batch of a table dump
// starts with the peer index, so that it can be parsed alone. A batch's time is
// that of its updates, to the second, or that of the start of its dump.
func Batches(in io.Reader, emit func(t schemas.Timestamp, batch []byte) error) error {
	b := batcher{emit: emit}
	var record []byte
	for count, offset := 1, 0; ; count++ {
		var h header
		var err error
		if record, h, err = readRecord(in, record); err != nil {
			if errors.Is(err, io.EOF) {
				return b.flush()
			}
			return errors.Join(b.flush(), fmt.Errorf("MRT record %d, at byte %d: %w", count, offset, err))
		}
		if err := b.add(h, record); err != nil {
			return err
		}
		offset += len(record)
	}
}

func readRecord(in io.Reader, b []byte) (record []byte, h header, err error) {
	b = slices.Grow(b[:0], headerLen)[:headerLen]
	if _, err = io.ReadFull(in, b); errors.Is(err, io.EOF) {
		return nil, h, err
	}
	if err == nil {
		h, err = parseHeader(b)
	}
	if err == nil {
		b = slices.Grow(b, h.length-headerLen)[:h.length]
		_, err = io.ReadFull(in, b[headerLen:])
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file is cut off")
	}
	return b, h, err
}

type batcher struct {
	emit    func(schemas.Timestamp, []byte) error
	index   []byte
	batch   []byte
	seconds uint32
	inDump  bool
}

func (b *batcher) add(h header, record []byte) error {
	isIndex := h.kind == typeTableDumpV2 && h.subtype == peerIndexTable
	seconds := h.seconds
	if h.isDump() && b.inDump && !isIndex {
		seconds = b.seconds
	}
	if isIndex || seconds != b.seconds || len(b.batch)+len(record) > batchSize {
		if err := b.flush(); err != nil {
			return err
		}
	}
	b.seconds, b.inDump = seconds, h.isDump()
	if isIndex {
		b.index = bytes.Clone(record)
		return nil
	}
	if len(b.batch) == 0 && h.kind == typeTableDumpV2 {
		b.batch = append(b.batch, b.index...)
	}
	b.batch = append(b.batch, record...)
	return nil
}

func (b *batcher) flush() error {
	batch := b.batch
	if b.batch = nil; len(batch) == 0 {
		return nil
	}
	return b.emit(schemas.At(time.Unix(int64(b.seconds), 0)), batch)
}
