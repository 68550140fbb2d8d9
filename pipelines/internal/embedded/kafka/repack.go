package kafka

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"log/slog"
	"math"
	"os"
	"runtime/debug"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/weirflow/weir/internal/atomicfile"
)

// Weir's first release wrote segments of 100 MiB, in batches of 20 ms. kfake
// loads a whole segment of every partition at once, and keeps an entry for each
// batch. So such a log is repacked, once, into small segments of larger batches.
// Every record keeps its offset, time and bytes.
const (
	// oversized is more than segmentSize and one more batch.
	oversized = 16 << 20
	// repackSuffix marks the segment that is being taken apart, from its end.
	repackSuffix = ".repack"

	// A merged batch has at most so many bytes before compression, and milliseconds.
	mergedSize = 256 << 10
	mergedSpan = 2000

	codecBits = 7 // of a batch's attributes
)

// repackPartition repacks the oversized segments into pieces of about a size. It
// needs room for one piece, and goes on where a kill has interrupted it.
func repackPartition(dir string, pieceSize int64, log *slog.Logger) error {
	interrupted, err := listFiles(dir, ".dat"+repackSuffix)
	if err != nil {
		return err
	}
	segments, err := listSegments(dir)
	if err != nil {
		return err
	}
	todo := append(interrupted, slices.DeleteFunc(segments, func(s segment) bool { return s.Size <= oversized })...)
	if len(todo) > 0 {
		log.Info("repacking large segments of the embedded Kafka, which happens once", "folder", dir, "segments", len(todo))
	}
	for i, s := range todo {
		path := s.path(dir)
		if i >= len(interrupted) {
			if err := os.Rename(path, path+repackSuffix); err != nil {
				return err
			}
		}
		if err := s.repack(dir, pieceSize); err != nil {
			return fmt.Errorf("repacking %s, which needs %s of room: %w", path, size(pieceSize), err)
		}
		debug.FreeOSMemory() // before the next segment is read
	}
	return nil
}

// repack moves one piece after another from the marked file's end into segments.
func (s segment) repack(dir string, pieceSize int64) error {
	marked := s.path(dir) + repackSuffix
	data, err := os.ReadFile(marked)
	if err != nil {
		return err
	}
	segments, err := listSegments(dir)
	if err != nil {
		return err
	}
	moved := int64(math.MaxInt64) // a kill may have come between a piece's move and the cut
	if i := slices.IndexFunc(segments, func(next segment) bool { return next.Base >= s.Base }); i >= 0 {
		moved = segments[i].Base
	}
	starts, end := []int64{0}, int64(0)
	for batch := range wholeBatches(data) {
		if firstOffset(batch) >= moved {
			break
		}
		if end-starts[len(starts)-1] >= pieceSize {
			starts = append(starts, end)
		}
		end += int64(len(batch))
	}
	if moved == s.Base {
		return os.Remove(marked)
	}
	if err := unlessMissing(os.Remove(s.index(dir))); err != nil { // see fitIndex
		return err
	}
	m := merger{decompressor: kgo.DefaultDecompressor(), compressors: map[int16]kgo.Compressor{}}
	for _, start := range slices.Backward(starts) {
		piece := s
		if start > 0 {
			piece.Base = firstOffset(data[start:])
		}
		if err := atomicfile.Replace(piece.path(dir), m.merge(data[start:end]), 0o644); err != nil {
			return err
		}
		if err := os.Truncate(marked, start); err != nil {
			return err
		}
		end = start
	}
	return os.Remove(marked)
}

func firstOffset(batch []byte) int64 { return int64(binary.BigEndian.Uint64(batch)) }

// merger joins neighbouring batches.
type merger struct {
	decompressor kgo.Decompressor
	compressors  map[int16]kgo.Compressor
	compressed   bytes.Buffer

	out  []byte
	open kmsg.RecordBatch // with its records not yet compressed
}

// merge returns the same records in fewer batches. It is valid until the next call.
func (m *merger) merge(data []byte) []byte {
	m.out = m.out[:0]
	for raw := range wholeBatches(data) {
		if len(raw) >= mergedSize/4 || !m.add(raw) {
			m.flush()
			m.out = append(m.out, raw...)
		}
	}
	m.flush()
	return m.out
}

// add takes a batch's records, unless it is of a kind that Weir does not write.
func (m *merger) add(raw []byte) bool {
	var b kmsg.RecordBatch
	if b.ReadFrom(raw) != nil || b.Attributes&^codecBits != 0 {
		return false
	}
	records, err := m.decompressor.Decompress(b.Records, kgo.CompressionCodecType(b.Attributes))
	if err != nil {
		return false
	}
	o := &m.open
	if o.NumRecords == 0 || b.FirstOffset != o.FirstOffset+int64(o.LastOffsetDelta)+1 ||
		len(o.Records)+len(records) > mergedSize || b.MaxTimestamp-o.FirstTimestamp > mergedSpan {
		m.flush()
		*o = kmsg.RecordBatch{
			FirstOffset: b.FirstOffset, PartitionLeaderEpoch: b.PartitionLeaderEpoch, Magic: b.Magic,
			FirstTimestamp: b.FirstTimestamp, MaxTimestamp: b.MaxTimestamp,
			ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1, Records: o.Records[:0],
		}
	}
	shift := b.FirstOffset - o.FirstOffset
	all, ok := appendShifted(o.Records, records, b.FirstTimestamp-o.FirstTimestamp, shift)
	if !ok {
		return false
	}
	o.Records, o.NumRecords, o.LastOffsetDelta = all, o.NumRecords+b.NumRecords, int32(shift)+b.LastOffsetDelta
	// A client leaves a batch as it is if compression gains nothing.
	o.Attributes, o.MaxTimestamp = cmp.Or(o.Attributes, b.Attributes), max(o.MaxTimestamp, b.MaxTimestamp)
	return true
}

// appendShifted appends records with other times and offsets, both of which they
// give relative to their batch.
func appendShifted(dst, records []byte, millis, offsets int64) (_ []byte, ok bool) {
	var head []byte
	for len(records) > 0 {
		length, n := binary.Varint(records)
		if n <= 0 || length < 1 || length > int64(len(records)-n) {
			return nil, false
		}
		rest := records[n : n+int(length)]
		records = records[n+int(length):]
		head, rest = append(head[:0], rest[0]), rest[1:] // its attributes
		for _, shift := range []int64{millis, offsets} {
			delta, n := binary.Varint(rest)
			if n <= 0 {
				return nil, false
			}
			head, rest = binary.AppendVarint(head, delta+shift), rest[n:]
		}
		dst = append(append(binary.AppendVarint(dst, int64(len(head)+len(rest))), head...), rest...)
	}
	return dst, true
}

func (m *merger) flush() {
	b := m.open
	if m.open.NumRecords = 0; b.NumRecords == 0 {
		return
	}
	if b.Attributes != 0 {
		if m.compressors[b.Attributes] == nil {
			codec := map[int16]kgo.CompressionCodec{1: kgo.GzipCompression(), 2: kgo.SnappyCompression(), 3: kgo.Lz4Compression(), 4: kgo.ZstdCompression()}
			m.compressors[b.Attributes], _ = kgo.DefaultCompressor(codec[b.Attributes]) // it has decompressed this codec
		}
		m.compressed.Reset()
		if records, codec := m.compressors[b.Attributes].Compress(&m.compressed, b.Records); codec > kgo.CodecNone {
			b.Records, b.Attributes = records, int16(codec)
		} else {
			b.Attributes = 0
		}
	}
	start := len(m.out)
	m.out = b.AppendTo(m.out)
	raw := m.out[start:]
	binary.BigEndian.PutUint32(raw[batchLength:], uint32(len(raw)-batchLengthEnd))
	binary.BigEndian.PutUint32(raw[batchCRC:], crc32.Checksum(raw[batchCRCEnd:], castagnoli))
}
