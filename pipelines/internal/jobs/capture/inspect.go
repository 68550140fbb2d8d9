package capture

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/schemas"
)

// content identifies a file by what Weir takes from it, so that another name,
// compression or capture format makes no difference.
type content struct {
	Digest string            `json:"sha256"`
	Items  int               `json:"items"` // datagrams, runs of BMP and batches of MRT records
	Start  schemas.Timestamp `json:"start"` // the time of the first
}

// inspector reads a file once, to learn what it holds and when it ends.
type inspector struct {
	*Imported
	yield   *yield
	hash    hash.Hash
	lengths map[int]bool // the numbers of items after which to note the digest so far
}

// inspectAll fails if a file is of no use. Unless forced, that includes one
// whose every message the workers would refuse, and files that yield nothing.
func inspectAll(ctx context.Context, c *config.Config, paths []string, lengths map[int]bool, force bool) (files []*Imported, err error) {
	y := newYield(c)
	for _, path := range paths {
		if info, err := os.Stat(path); path == Stdin || err == nil && !info.Mode().IsRegular() {
			return nil, badFile(path, errors.New("not a regular file, and an import reads its files more than once"))
		}
		in := inspector{&Imported{Path: path, MRT: isMRT(path)}, y, sha256.New(), lengths}
		read := in.capture
		if in.MRT {
			read = in.dump
		}
		y.nextFile()
		if err := cmp.Or(read(ctx), ctx.Err()); err != nil {
			return nil, err
		}
		if err := y.fileError(); err != nil && !force {
			return nil, badFile(path, err)
		}
		in.content.Digest = hex.EncodeToString(in.hash.Sum(nil))
		files = append(files, in.Imported)
	}
	if err := y.err(); err != nil && !force {
		return nil, fmt.Errorf("%s: %w; name all files of a capture in one command, or use --force to import it anyway", strings.Join(paths, ", "), err)
	}
	return files, nil
}

func (in *inspector) capture(ctx context.Context) error {
	counts, err := readCapture(ctx, in.Path, nil, func(item ingest.CaptureItem) error {
		in.yield.add(item)
		in.add(item.Time, item.Source, item.Payload)
		if in.cover(item.Time); !item.BMP {
			in.Datagrams++
			return nil
		}
		for b := item.Payload; len(b) > 0; in.BMPMessages++ {
			n, _ := ingest.SplitBMP(b) // the capture has framed it
			b = b[n:]
		}
		return nil
	})
	if in.Datagrams+in.BMPMessages == 0 {
		return cmp.Or(err, noTraffic(in.Path, counts))
	}
	in.Ignored, in.fault = counts.Ignored, err
	return nil
}

func (in *inspector) dump(ctx context.Context) error {
	err := readMRT(ctx, in.Path, 0, 0, func(r *schemas.BMPRecord) error {
		in.yield.addMRT(r.Payload)
		in.add(r.Time, netip.AddrPort{}, r.Payload)
		return nil
	})
	if in.yield.fromFile {
		return nil // the import reads it again, and reports any damage
	}
	return err
}

func (in *inspector) add(t schemas.Timestamp, source netip.AddrPort, payload []byte) {
	if len(payload) == 0 { // the end of a connection
		return
	}
	if in.lengths[in.content.Items] {
		in.extends = append(in.extends, hex.EncodeToString(in.hash.Sum(nil)))
	}
	t -= t % schemas.Timestamp(time.Microsecond) // pcap's resolution
	if in.content.Items++; in.content.Items == 1 {
		in.content.Start = t
	}
	var scratch [80]byte
	head := binary.BigEndian.AppendUint64(scratch[:0], uint64(t))
	head = binary.BigEndian.AppendUint32(head, uint32(len(payload)))
	in.hash.Write(source.AppendTo(head))
	in.hash.Write(payload)
}
