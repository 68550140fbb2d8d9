package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/jobs/capture/flowfile"
	"github.com/weirflow/weir/pipelines/internal/kafka"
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
	Flows       int // of a file of stored flows
	Notes       flowfile.Notes
	BMPMessages int
	MRTBytes    int
	Ignored     int               // packets of other traffic
	From, To    schemas.Timestamp // as stored

	source  *flowSource
	stored  *flowfile.File // nil for a capture or a dump
	shift   time.Duration
	fault   error
	content content
	extents extents
	extends []string // the digests of imported files that it begins with
}

// ImportOptions say how Import treats its files.
type ImportOptions struct {
	FlowFileOptions
	KeepTime bool // or else a capture's times shift so that it ends now
	Force    bool // import what Weir may have already, or what yields nothing by itself
	Stdin    io.Reader
	Live     func() LiveSpans                              // may be nil; it is called for each file whose flows keep their times
	NewBar   func(step string, unit Unit, total int64) Bar // may be nil; a total of -1 is unknown

	stepBytes int // for tests
}

// Import writes captures, MRT dumps and stored flows to Kafka as if a collector had
// received them. A damaged file gives what it holds, and an error beside the results. A
// file that gives nothing, or flows that Weir already has, stops the import before
// anything is written. An import that was interrupted goes on where it stopped.
func Import(ctx context.Context, env *stage.Env, paths []string, o ImportOptions) ([]*Imported, error) {
	im := &importer{ImportOptions: o, env: env, progress: &progress{newBar: o.NewBar}, failed: make(chan error, 1), ends: captureEnds{}}
	var sources []*flowSource
	for _, path := range paths {
		s, err := openFlowSource(ctx, path, o.Stdin, im.progress)
		if err != nil {
			return nil, err
		}
		defer s.close()
		sources = append(sources, s)
	}
	files, err := im.inspectAll(ctx, sources, nil)
	if err != nil {
		return nil, err
	}
	client, err := env.Kafka.NewClient(ctx, kgo.RecordDeliveryTimeout(deliveryTimeout), kgo.MaxBufferedBytes(maxBuffered))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := env.Kafka.EnsureCoreTopics(ctx, client, env.Config); err != nil {
		return nil, err
	}
	journal, err := openJournal(ctx, env.Kafka, client)
	if err != nil {
		return nil, err
	}
	if lengths := journal.shorter(files); len(lengths) > 0 { // rare, so worth a second reading
		if files, err = im.inspectAll(ctx, sources, lengths); err != nil {
			return nil, err
		}
	}
	im.client, im.journal, im.pacer = client, journal, pacer{client: client, group: env.Config.Worker.Group, log: env.Log}
	if im.run, im.written, err = journal.begin(ctx, newRun(env.Config.Site, files, o), files, o.Force); err != nil {
		return nil, err
	}
	if im.written != nil {
		env.Log.Info("going on with an import that was interrupted", "begun", im.run.Time.Time().Format(time.RFC3339))
	}
	withFlows := slices.DeleteFunc(slices.Clone(files), func(f *Imported) bool { return f.MRT })
	slices.SortStableFunc(withFlows, func(a, b *Imported) int { return cmp.Compare(a.From, b.From) })
	captures := slices.DeleteFunc(slices.Clone(withFlows), func(f *Imported) bool { return f.stored != nil })
	var dumpTime schemas.Timestamp
	if !o.KeepTime {
		dumpTime = shiftToEnd(captures, im.run.Time)
		for _, f := range withFlows {
			if f.Flows > 0 { // a dump serves the flows that come with it
				dumpTime = min(dumpTime, f.From)
			}
		}
	}
	// Routes go first, and are flushed, so that no worker sees a flow before them.
	if err := im.routes(ctx, files, captures, dumpTime); err != nil {
		return nil, err
	}
	if err := im.flows(ctx, withFlows); err != nil {
		return nil, err
	}
	faults := []error{journal.finish(ctx, im.run)}
	for _, f := range files {
		faults = append(faults, f.fault)
	}
	return files, errors.Join(faults...)
}

// IsStored reports whether the file holds stored flows, and so whether Flows counts.
func (f *Imported) IsStored() bool { return f.stored != nil }

func (f *Imported) cover(t schemas.Timestamp) {
	if f.Datagrams+f.Flows+f.BMPMessages+f.MRTBytes == 0 {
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
	ImportOptions
	env       *stage.Env
	progress  *progress
	converter *flowfile.Converter

	journal *journal
	run     run
	written map[position]uint64 // the next sequence number, where an interrupted import got to
	client  *kgo.Client
	failed  chan error // the first record that Kafka did not take

	pacer    pacer
	sequence uint64 // of the last datagram
	inStep   int    // bytes of datagrams
	ends     captureEnds
}

func (im *importer) routes(ctx context.Context, files, captures []*Imported, dumpTime schemas.Timestamp) error {
	produce := func(r *schemas.BMPRecord) error {
		if im.run.Flushed > 0 || r.Sequence < im.written[routePosition(r)] {
			return nil
		}
		return im.produce(ctx, schemas.TopicBMP, schemas.AppendKey(nil, r.Router.Site, r.Router.Addr), r.AppendRecord(nil))
	}
	session := uint64(im.run.Time)
	for _, f := range files {
		if !f.MRT {
			continue
		}
		session++
		f.fault = readMRT(ctx, f.Path, session, dumpTime, func(r *schemas.BMPRecord) error {
			f.cover(r.Time)
			f.MRTBytes += len(r.Payload)
			return produce(r)
		})
		if f.fault != nil && !isFileError(f.fault) {
			return f.fault
		}
	}
	sessions := newSessions(im.run.Site+schemas.ImportSuffix, session, produce)
	var end schemas.Timestamp
	for _, f := range captures {
		if end = max(end, f.To); f.BMPMessages == 0 {
			continue
		}
		if err := f.reread(ctx, true, sessions.add); err != nil {
			return err
		}
	}
	if err := sessions.sendAlive(end); err != nil {
		return err
	}
	return im.flush(ctx)
}

func (im *importer) flows(ctx context.Context, files []*Imported) error {
	var total int
	for _, f := range files {
		total += f.Datagrams + f.Flows
	}
	im.progress.begin("importing", Records, int64(total))
	for _, f := range files {
		var err error
		if f.stored != nil {
			before := im.sequence
			err = im.converter.Convert(f.stored, func() error {
				im.progress.add(1)
				return ctx.Err()
			})
			f.source.rest()
			f.Datagrams = int(im.sequence - before)
		} else if f.Datagrams > 0 {
			err = f.reread(ctx, false, func(item ingest.CaptureItem) error {
				im.progress.add(1)
				return im.sendFlows(ctx, schemas.Datagram{Time: item.Time, Source: item.Source, Payload: item.Payload, Shift: f.shift})
			})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	for _, d := range im.ends.datagrams() {
		if err := im.sendFlows(ctx, d); err != nil {
			return err
		}
	}
	err := im.flush(ctx)
	if err == nil {
		im.progress.end()
	}
	return err
}

func (im *importer) sendFlows(ctx context.Context, d schemas.Datagram) error {
	im.sequence++
	im.ends.add(&d)
	d.Site, d.Stream, d.Sequence = im.run.Site, im.run.stream(), im.sequence
	if d.Sequence <= im.run.Flushed || d.Sequence < im.written[flowPosition(&d)] {
		return nil
	}
	if err := im.produce(ctx, schemas.TopicFlows, schemas.AppendKey(nil, d.Site, d.Source.Addr()), d.AppendRecord(nil)); err != nil {
		return err
	}
	if im.inStep += len(d.Payload); im.inStep < cmp.Or(im.stepBytes, defaultStepBytes) {
		return nil
	}
	im.inStep = 0
	if err := im.flush(ctx); err != nil {
		return err
	}
	ends, err := im.journal.endsOf(ctx, schemas.TopicFlows)
	// An earlier attempt's datagrams lie before these ends, so no note may pass them by.
	if err == nil && !im.isBehindEarlierAttempt() {
		err = im.journal.note(ctx, im.run, im.sequence, ends)
	}
	if err != nil {
		return err
	}
	return im.pacer.await(ctx, ends)
}

func (im *importer) isBehindEarlierAttempt() bool {
	for p, next := range im.written {
		if p.id == im.run.stream() && next > im.sequence+1 {
			return true
		}
	}
	return false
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
	if err := im.failure(); err != nil { // no record may follow a lost one, or the gap would pass for written
		return err
	}
	im.client.Produce(ctx, &kgo.Record{Topic: topic, Key: key, Value: value}, im.delivered)
	return nil
}

func (im *importer) delivered(r *kgo.Record, err error) {
	if err != nil {
		select {
		case im.failed <- fmt.Errorf("writing to %s: %w; run the same command again to finish the import", r.Topic, kafka.Denied(err, "Write", r.Topic)):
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
