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
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/jobs/capture/flowfile"
	"github.com/weirflow/weir/schemas"
)

// content identifies a file by what Weir takes from it, so that another name,
// compression or capture format makes no difference.
type content struct {
	Digest string            `json:"sha256"`
	Items  int               `json:"items"` // datagrams, runs of BMP, batches of MRT records and stored flows
	Start  schemas.Timestamp `json:"start"` // the time of the first
}

// inspector reads a file once, to learn what it holds and when it ends.
type inspector struct {
	*Imported
	yield   *yield
	hash    hash.Hash
	twice   liveOverlap
	room    int          // how many exporters it may have
	lengths map[int]bool // the numbers of items after which to note the digest so far
}

// inspectAll fails if a file is of no use. Unless forced, that includes one
// whose every message the workers would refuse, and files that yield nothing.
func (im *importer) inspectAll(ctx context.Context, sources []*flowSource, lengths map[int]bool) (files []*Imported, err error) {
	y, force, room := newYield(im.env.Config), im.Force, maxExtents
	im.converter = im.newConverter(im.env.Config, func(d schemas.Datagram) error { return im.sendFlows(ctx, d) })
	var paths []string
	var size int64
	for _, s := range sources {
		paths, size = append(paths, s.path), size+s.inspectedBytes()
	}
	im.progress.begin("checking", Bytes, size)
	for _, s := range sources {
		path := s.path
		f := &Imported{Path: path, MRT: s.format == flowfile.Other && isMRT(path), source: s, extents: extents{}}
		in := inspector{Imported: f, yield: y, hash: sha256.New(), lengths: lengths, room: room}
		if im.Live != nil && !force && !f.MRT && (im.KeepTime || s.format != flowfile.Other) {
			in.twice.live = im.Live()
		}
		read := in.capture
		if in.MRT {
			read = in.dump
		} else if s.format != flowfile.Other {
			read = func(ctx context.Context) error { return in.flowFile(ctx, im) }
		}
		y.nextFile()
		if err := cmp.Or(read(ctx), ctx.Err()); err != nil {
			return nil, err
		}
		if err := y.fileError(); err != nil && !force {
			return nil, badFile(path, err)
		}
		in.content.Digest = hex.EncodeToString(in.hash.Sum(nil))
		files, room = append(files, f), room-len(f.extents)
	}
	im.progress.end()
	if err := y.err(); err != nil && !force {
		if !slices.ContainsFunc(sources, func(s *flowSource) bool { return s.format == flowfile.Other }) {
			return nil, fmt.Errorf("%s: found no flow", strings.Join(paths, ", "))
		}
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
			return in.addFlows(item.Source.Addr(), item.Time, item.Time)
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
	if refusal := in.twice.err("datagrams"); refusal != nil {
		return badFile(in.Path, refusal)
	} else if errors.Is(err, errTooManyExporters) {
		return badFile(in.Path, err)
	}
	in.Ignored, in.fault = counts.Ignored, err
	return nil
}

// maxLead is how far in the future a stored flow may have ended, by its router's clock.
const maxLead = 10 * time.Minute

func (in *inspector) flowFile(ctx context.Context, im *importer) error {
	defer in.source.rest()
	var err error
	in.stored, err = im.converter.Inspect(in.source.format, in.source.source(im.progress.reader), func(r *flowfile.Record) error {
		in.add(r.Time, netip.AddrPortFrom(r.Exporter, 0), r.Data)
		in.cover(r.Time)
		in.Flows++
		return cmp.Or(in.addFlows(r.Exporter, r.Time, r.Received), ctx.Err())
	})
	in.extents.bound()
	in.Notes = in.stored.Notes
	isJSON := in.source.format == flowfile.NfdumpJSON
	switch {
	case in.To.Time().After(time.Now().Add(maxLead)) && !im.Force:
		advice := "check the router's clock"
		if isJSON {
			advice = "give the time zone that nfdump ran in with --tz"
		}
		return badFile(in.Path, fmt.Errorf("it has flows from the future, up to %s; %s, or use --force", in.To.Time().UTC().Format(time.RFC3339), advice))
	case in.twice.records > 0:
		return badFile(in.Path, in.twice.err("flows"))
	case err == nil:
	case in.Flows == 0, errors.Is(err, flowfile.ErrNoExporter), errors.Is(err, flowfile.ErrOptions), errors.Is(err, errTooManyExporters):
		return badFile(in.Path, err)
	case isJSON && !im.Force: // nfdump can print it again, and a part would stand in the way of the whole
		return badFile(in.Path, fmt.Errorf("%w; nothing was imported, and --force takes the %d flows before that", err, in.Flows))
	default:
		in.fault = badFile(in.Path, err)
	}
	if in.Flows > 0 {
		in.yield.found()
	}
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

var errTooManyExporters = errors.New("the files have too many exporters for one import; import fewer files at once")

// addFlows notes a stored flow or a datagram for the checks that keep flows from counting twice.
func (in *inspector) addFlows(exporter netip.Addr, ended, received schemas.Timestamp) error {
	in.twice.add(exporter, cmp.Or(received, ended))
	if in.extents.addFlow(exporter, ended, received); len(in.extents) > in.room {
		return errTooManyExporters
	}
	return nil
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
