package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const (
	// Captures with less time between them are of one occasion, and shift together.
	sameOccasion = time.Hour

	deliveryTimeout = time.Minute
	maxBuffered     = 64 << 20
)

// Imported is what one file gave.
type Imported struct {
	Path        string
	MRT         bool
	Datagrams   int
	BMPMessages int
	MRTBytes    int
	Ignored     int               // packets of other traffic
	From, To    schemas.Timestamp // as stored

	shift time.Duration
	fault error
}

// Import writes captures and MRT dumps to Kafka as if a collector had received
// them. A damaged file gives what it holds, and an error beside the results. A
// file that gives nothing stops the import before anything is written.
func Import(ctx context.Context, env *stage.Env, paths []string, keepTime bool) ([]*Imported, error) {
	files := make([]*Imported, len(paths))
	for i, path := range paths {
		var err error
		if files[i], err = survey(ctx, path); err != nil {
			return nil, err
		}
	}
	client, err := env.Kafka.NewClient(ctx, kgo.RecordDeliveryTimeout(deliveryTimeout), kgo.MaxBufferedBytes(maxBuffered))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := env.Kafka.EnsureCoreTopics(ctx, client, env.Config); err != nil {
		return nil, err
	}
	im := &importer{site: env.Config.Site, client: client, failed: make(chan error, 1)}
	captures := slices.DeleteFunc(slices.Clone(files), func(f *Imported) bool { return f.MRT })
	slices.SortStableFunc(captures, func(a, b *Imported) int { return cmp.Compare(a.From, b.From) })
	var dumpTime schemas.Timestamp
	if !keepTime {
		dumpTime = shiftToEnd(captures, schemas.At(time.Now()))
	}
	// Routes go first, and are flushed, so that no worker sees a flow before them.
	if err := im.routes(ctx, files, captures, dumpTime); err != nil {
		return nil, err
	}
	if err := im.flows(ctx, captures); err != nil {
		return nil, err
	}
	var faults []error
	for _, f := range files {
		faults = append(faults, f.fault)
	}
	return files, errors.Join(faults...)
}

// survey reads a capture once, to learn what it holds and when it ends.
func survey(ctx context.Context, path string) (*Imported, error) {
	if info, err := os.Stat(path); path == Stdin || err == nil && !info.Mode().IsRegular() {
		return nil, badFile(path, errors.New("not a regular file, and an import reads its files more than once"))
	}
	f := &Imported{Path: path, MRT: isMRT(path)}
	if f.MRT {
		return f, nil
	}
	counts, err := readCapture(ctx, path, nil, func(item ingest.CaptureItem) error {
		if f.cover(item.Time); !item.BMP {
			f.Datagrams++
			return nil
		}
		for b := item.Payload; len(b) > 0; f.BMPMessages++ {
			n, _ := ingest.SplitBMP(b) // the capture has framed it
			b = b[n:]
		}
		return nil
	})
	if f.Datagrams+f.BMPMessages == 0 {
		return nil, cmp.Or(err, badFile(path, fmt.Errorf("found no NetFlow, IPFIX, sFlow or BMP in its %d packets", counts.Packets)))
	}
	f.Ignored, f.fault = counts.Ignored, err
	return f, ctx.Err()
}

func (f *Imported) cover(t schemas.Timestamp) {
	if f.Datagrams+f.BMPMessages+f.MRTBytes == 0 {
		f.From = t
	}
	f.From, f.To = min(f.From, t), max(f.To, t)
}

// shiftToEnd moves each occasion's captures, which are in order of their starts,
// so that the last ends now. It returns the earliest time that results.
func shiftToEnd(captures []*Imported, now schemas.Timestamp) (earliest schemas.Timestamp) {
	earliest = now
	for len(captures) > 0 {
		n, end := 1, captures[0].To
		for ; n < len(captures) && captures[n].From.Sub(end) <= sameOccasion; n++ {
			end = max(end, captures[n].To)
		}
		for _, f := range captures[:n] {
			f.shift = now.Sub(end)
			f.From, f.To = f.From.Add(f.shift), f.To.Add(f.shift)
			earliest = min(earliest, f.From)
		}
		captures = captures[n:]
	}
	return earliest
}

type importer struct {
	site   string
	client *kgo.Client
	failed chan error // the first record that Kafka did not take
}

func (im *importer) routes(ctx context.Context, files, captures []*Imported, dumpTime schemas.Timestamp) error {
	produce := func(r *schemas.BMPRecord) error {
		return im.produce(ctx, schemas.TopicBMP, schemas.AppendKey(nil, r.Router.Site, r.Router.Addr), r.AppendRecord(nil))
	}
	for _, f := range files {
		if !f.MRT {
			continue
		}
		f.fault = readMRT(ctx, f.Path, dumpTime, func(r *schemas.BMPRecord) error {
			f.cover(r.Time)
			f.MRTBytes += len(r.Payload)
			return produce(r)
		})
		if f.fault != nil && !isFileError(f.fault) {
			return f.fault
		}
	}
	sessions := newSessions(im.site+schemas.ImportSuffix, produce)
	var end schemas.Timestamp
	for _, f := range captures {
		if end = max(end, f.To); f.BMPMessages == 0 {
			continue
		}
		if err := f.reread(ctx, true, sessions.add); err != nil {
			return err
		}
	}
	if err := sessions.markAlive(end); err != nil {
		return err
	}
	return im.flush(ctx)
}

func (im *importer) flows(ctx context.Context, captures []*Imported) error {
	for _, f := range captures {
		if f.Datagrams == 0 {
			continue
		}
		err := f.reread(ctx, false, func(item ingest.CaptureItem) error {
			d := schemas.Datagram{Time: item.Time, Site: im.site, Source: item.Source, Payload: item.Payload, Shift: f.shift}
			return im.produce(ctx, schemas.TopicFlows, schemas.AppendKey(nil, im.site, item.Source.Addr()), d.AppendRecord(nil))
		})
		if err != nil {
			return err
		}
	}
	return im.flush(ctx)
}

// reread visits a capture's BMP or its datagrams, at their shifted times.
func (f *Imported) reread(ctx context.Context, bmp bool, visit func(ingest.CaptureItem) error) error {
	_, err := readCapture(ctx, f.Path, nil, func(item ingest.CaptureItem) error {
		if item.BMP != bmp {
			return nil
		}
		item.Time = item.Time.Add(f.shift)
		return visit(item)
	})
	if isFileError(err) {
		f.fault = err
		return nil
	}
	return err
}

func (im *importer) produce(ctx context.Context, topic string, key, value []byte) error {
	im.client.Produce(ctx, &kgo.Record{Topic: topic, Key: key, Value: value}, im.delivered)
	return im.failure()
}

func (im *importer) delivered(r *kgo.Record, err error) {
	if err != nil {
		select {
		case im.failed <- fmt.Errorf("the import is incomplete: writing to %s: %w", r.Topic, err):
		default:
		}
	}
}

func (im *importer) failure() error {
	select {
	case err := <-im.failed:
		return err
	default:
		return nil
	}
}

func (im *importer) flush(ctx context.Context) error {
	return cmp.Or(im.client.Flush(ctx), im.failure())
}
