package kafka

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A partition is a folder of segments. Each is BASE.dat, with record batches as
// they travel in Kafka's protocol, and BASE.idx, with a small entry for each.
const (
	partitionsFolder = "partitions"
	indexEntrySize   = 15

	// Places in a record batch.
	batchLength, batchLengthEnd = 8, 12
	batchCRC, batchCRCEnd       = 17, 21
	batchTime                   = 27
	batchHeader                 = 61
)

type segment struct {
	Base int64 `json:"base_offset"`
	Size int64 `json:"size"`
}

func partitionFolder(dir, topic string, partition int32) string {
	return filepath.Join(dir, partitionsFolder, fmt.Sprintf("%s-%d", topic, partition))
}

// listSegments returns a partition's segments, oldest first.
func listSegments(dir string) ([]segment, error) { return listFiles(dir, ".dat") }

func listFiles(dir, suffix string) (segments []segment, err error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, unlessMissing(err) // a partition has no folder until its first record
	}
	for _, file := range files {
		name, isSegment := strings.CutSuffix(file.Name(), suffix)
		base, err := strconv.ParseInt(name, 10, 64)
		if !isSegment || err != nil {
			continue
		}
		if info, err := file.Info(); err == nil {
			segments = append(segments, segment{base, info.Size()})
		} else if unlessMissing(err) != nil { // or else retention has just taken it
			return nil, err
		}
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(a.Base, b.Base) })
	return segments, nil
}

func (s segment) path(dir string) string  { return filepath.Join(dir, fmt.Sprint(s.Base, ".dat")) }
func (s segment) index(dir string) string { return filepath.Join(dir, fmt.Sprint(s.Base, ".idx")) }

func (s segment) remove(dir string) error {
	return errors.Join(unlessMissing(os.Remove(s.index(dir))), os.Remove(s.path(dir)))
}

// fitIndex leaves only whole entries of whole batches. It may lack some: they
// differ only for transactions and changes of leader, and this broker has neither.
func (s segment) fitIndex(dir string, batches int64) error {
	info, err := os.Stat(s.index(dir))
	if err != nil {
		return unlessMissing(err)
	}
	return os.Truncate(s.index(dir), min(batches, info.Size()/indexEntrySize)*indexEntrySize)
}

// start returns when the segment's first record was produced.
func (s segment) start(dir string) (time.Time, error) {
	file, err := os.Open(s.path(dir))
	if err != nil {
		return time.Time{}, err
	}
	defer file.Close()
	var header [batchHeader]byte
	_, err = io.ReadFull(file, header[:])
	return time.UnixMilli(int64(binary.BigEndian.Uint64(header[batchTime:]))), err
}

// wholeBatches yields a segment's batches up to the first whose checksum fails.
func wholeBatches(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := data; len(rest) >= batchHeader; {
			size := batchLengthEnd + int64(binary.BigEndian.Uint32(rest[batchLength:]))
			if size < batchHeader || size > int64(len(rest)) ||
				crc32.Checksum(rest[batchCRCEnd:size], castagnoli) != binary.BigEndian.Uint32(rest[batchCRC:]) ||
				!yield(rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
