package kafka

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/atomicfile"
)

const (
	sequencesFile = "seq_windows.json"
	snapshotFile  = "snapshot.json"
	entryHeader   = 8 // of groups.log and pids.log: length and checksum
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// repair readies a folder for kfake, however its last writer ended. kfake's other
// files are renamed into place, and cannot tear.
func repair(dir string, segmentSize int64, log *slog.Logger) error {
	for _, name := range []string{"groups.log", "pids.log"} {
		if err := repairStateLog(filepath.Join(dir, name), log); err != nil {
			return err
		}
	}
	if data, err := os.ReadFile(filepath.Join(dir, sequencesFile)); err == nil && !json.Valid(data) {
		forgetProducers(dir)
	}
	partitions, err := os.ReadDir(filepath.Join(dir, partitionsFolder))
	if err != nil {
		return unlessMissing(err)
	}
	var g errgroup.Group
	g.SetLimit(2) // each holds a whole segment
	for _, p := range partitions {
		if p.IsDir() {
			g.Go(func() error { return repairPartition(filepath.Join(dir, partitionsFolder, p.Name()), segmentSize, log) })
		}
	}
	return g.Wait()
}

// forgetProducers removes the sequence numbers that kfake saves as it closes.
// They are true only for the next start, and only if no write has failed.
func forgetProducers(dir string) { _ = os.Remove(filepath.Join(dir, sequencesFile)) }

// repairStateLog removes half-written entries. kfake reads no further than the
// first one, yet appends behind it, so committed offsets would go back.
func repairStateLog(path string, log *slog.Logger) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return unlessMissing(err)
	}
	whole := wholeEntries(data)
	if len(whole) == len(data) {
		return nil
	}
	log.Warn("removing a half-written entry of the embedded Kafka", "file", path, "bytes", len(data)-len(whole))
	if bytes.HasPrefix(data, whole) {
		return os.Truncate(path, int64(len(whole))) // which needs no room
	}
	return atomicfile.Replace(path, whole, 0o644)
}

// wholeEntries returns the entries whose checksums hold, also those behind a tear.
func wholeEntries(data []byte) []byte {
	whole := make([]byte, 0, len(data))
	for len(data) >= entryHeader {
		size := entryHeader + int64(binary.LittleEndian.Uint32(data))
		if size >= entryHeader+2 && size <= int64(len(data)) && // each holds a version
			crc32.Checksum(data[entryHeader:size], castagnoli) == binary.LittleEndian.Uint32(data[4:]) {
			whole, data = append(whole, data[:size]...), data[size:]
		} else {
			data = data[1:]
		}
	}
	return whole
}

// snapshot is what kfake saves of a partition as it closes. Unless that lists
// each segment's exact size, kfake holds the whole partition in memory as it opens.
type snapshot struct {
	Version          int             `json:"version"`
	HighWatermark    int64           `json:"high_watermark"`
	LastStableOffset int64           `json:"last_stable_offset"`
	LogStartOffset   int64           `json:"log_start_offset"`
	Epoch            int32           `json:"epoch"`
	AbortedTxns      json.RawMessage `json:"aborted_txns,omitempty"`
	Segments         []segment       `json:"segments"`
}

// repairPartition cuts a torn end off, and brings the snapshot up to date.
func repairPartition(dir string, segmentSize int64, log *slog.Logger) error {
	if err := repackPartition(dir, segmentSize, log); err != nil {
		return err
	}
	if err := cutTornEnd(dir, log); err != nil {
		return err
	}
	segments, err := listSegments(dir)
	if err != nil || len(segments) == 0 {
		return err
	}
	var s snapshot
	path := filepath.Join(dir, snapshotFile)
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &s) != nil {
		s = snapshot{}
	}
	if slices.Equal(s.Segments, segments) {
		return nil
	}
	s.Version, s.Segments, s.LogStartOffset = 1, segments, max(s.LogStartOffset, segments[0].Base)
	s.HighWatermark, s.LastStableOffset = math.MaxInt64, math.MaxInt64 // kfake lowers them to what it finds
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return atomicfile.Replace(path, data, 0o644)
}

// cutTornEnd leaves a partition ending in a whole batch. If it has none, an empty
// segment stays, whose name keeps the offsets from starting again at 0.
func cutTornEnd(dir string, log *slog.Logger) error {
	segments, err := listSegments(dir)
	if err != nil {
		return err
	}
	for i, last := range slices.Backward(segments) {
		data, err := os.ReadFile(last.path(dir))
		if err != nil {
			return err
		}
		var size, batches int64
		for batch := range wholeBatches(data) {
			size, batches = size+int64(len(batch)), batches+1
		}
		if size < last.Size {
			log.Warn("removing a half-written batch of the embedded Kafka", "file", last.path(dir), "bytes", last.Size-size)
			if err := os.Truncate(last.path(dir), size); err != nil {
				return err
			}
		}
		if size > 0 || i == 0 {
			return last.fitIndex(dir, batches)
		}
		if err := last.remove(dir); err != nil {
			return err
		}
	}
	return nil
}
