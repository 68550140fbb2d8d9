package capture

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/flow/processor"
	"github.com/weirflow/weir/pipelines/internal/jobs/capture/flowfile"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/pipelines/internal/routes/vrpfeed"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// releaseEvery is how many BMP records go by before route history is freed.
const releaseEvery = 1 << 16

// DecodeOptions say what Decode reads and prints.
type DecodeOptions struct {
	FlowFileOptions
	Files  []string
	RIBs   []string // MRT dumps, loaded first
	Routes bool     // print route changes in place of flows
	Stdin  io.Reader
	Stdout io.Writer
}

type decoder struct {
	DecodeOptions
	env      *stage.Env
	out      *bufio.Writer
	failed   error // of out
	tracker  *tracker.Tracker
	flows    *processor.Processor
	sessions *sessions
	yield    *yield

	printed            bool
	datagrams, bmpRuns int
	loading            bool // a dump whose routes are not to be printed
	records            int  // of BMP
	changed            bool // routes have, since they were last published
	lastChange         schemas.Timestamp
}

// Decode prints the files' flows, or their route changes, as JSON lines. It
// reads all that it can, and then returns what was wrong with any file.
func Decode(ctx context.Context, env *stage.Env, o DecodeOptions) error {
	d, err := newDecoder(env, o)
	if err != nil {
		return err
	}
	d.loading = true
	for _, path := range o.RIBs {
		if err := d.readDump(ctx, path); err != nil {
			return err
		}
	}
	d.loading = false
	var faults []error
	for _, path := range o.Files {
		err := d.read(ctx, path)
		if faults = append(faults, err); err != nil && !isFileError(err) {
			break
		}
	}
	d.flows.End(ctx)
	if err := d.out.Flush(); err != nil {
		return err
	}
	d.summarize()
	if err := errors.Join(faults...); err != nil || d.printed {
		return err
	}
	if !d.Routes && d.datagrams > 0 && d.flows.OldestHeld() == 0 { // all was read, and no flow was sent
		env.Log.Warn(d.whyNothing())
		return nil
	}
	return fmt.Errorf("%s: %s", strings.Join(o.Files, ", "), d.whyNothing())
}

func (d *decoder) read(ctx context.Context, path string) error {
	if isPipe(path) {
		return d.readCapture(ctx, path)
	}
	s, err := openFlowSource(ctx, path, nil, nil)
	switch {
	case err != nil:
		return err
	case s.format != flowfile.Other:
		return d.readFlowFile(ctx, s)
	case isMRT(path):
		return d.readDump(ctx, path)
	}
	return d.readCapture(ctx, path)
}

func (d *decoder) readFlowFile(ctx context.Context, s *flowSource) error {
	defer s.close()
	converter := d.newConverter(d.env.Config, func(g schemas.Datagram) error {
		if d.datagrams++; !d.Routes {
			d.datagram(ctx, ingest.CaptureItem{Time: g.Time, Source: g.Source, Payload: g.Payload})
		}
		return d.failed
	})
	file, fault := converter.Inspect(s.format, s.source(func(r io.Reader) io.Reader { return r }), func(*flowfile.Record) error { return ctx.Err() })
	if err := converter.Convert(file, ctx.Err); err != nil {
		return err
	} else if fault == nil && file.Flows == 0 {
		fault = errors.New("found no flow")
	}
	if fault != nil {
		return badFile(s.path, fault)
	}
	return nil
}

func (d *decoder) whyNothing() string {
	switch {
	case d.Routes && d.datagrams > 0 && d.bmpRuns == 0:
		return "found flows and no BMP; leave out --routes to print them"
	case d.Routes:
		return "found no route of a family that Weir reads, and that rib.kinds and rib.rds keep"
	case d.datagrams == 0:
		return "found routes and no flows; add --routes to print the routes"
	}
	return "found no flow: " + whyNothing(true, d.flows.OldestHeld() != 0)
}

func newDecoder(env *stage.Env, o DecodeOptions) (*decoder, error) {
	columns, err := env.Config.Enrich.Columns()
	if err != nil {
		return nil, err
	}
	base, err := metadata.Offline(env.Live)
	if err != nil {
		return nil, err
	}
	d := &decoder{DecodeOptions: o, env: env, yield: newYield(env.Config), out: bufio.NewWriterSize(o.Stdout, 1<<16)}
	var watch tracker.Watcher
	if o.Routes {
		watch = func(router schemas.RouterID, u *schemas.RouteUpdate) {
			if !d.loading {
				d.printed = true
				_, d.failed = d.out.Write(u.AppendJSONLines(d.out.AvailableBuffer(), router))
			}
		}
	}
	d.tracker = tracker.New(&env.Config.RIB, tracker.NewRIB(&env.Config.RIB), env.Telemetry, watch)
	vrps, err := vrpfeed.Files(&env.Config.Enrich.RPKI, time.Now())
	if err != nil {
		return nil, err
	}
	d.tracker.RIB().SetVRPs(vrps)
	d.flows = processor.NewFactory(env.Telemetry, env.Live, processor.Sources{RIB: d.tracker.RIB(), Metadata: base}).New(func(flows []schemas.Flow) {
		for i := range flows {
			d.printed = true
			_, d.failed = d.out.Write(append(columns.AppendJSON(d.out.AvailableBuffer(), &flows[i]), '\n'))
		}
	})
	routes := d.tracker.RIB().NewReader()
	routes.AnyAge = true // the user has named these routes for these flows
	d.flows.FindRoutes = func(_ context.Context, flows []schemas.Flow) int { return routes.Enrich(flows) }
	d.flows.OnNAT = func(events []schemas.NATEvent) {
		for i := range events {
			if !events[i].IsFlow {
				d.printed = true
				_, d.failed = d.out.Write(append(events[i].AppendJSON(d.out.AvailableBuffer()), '\n'))
			}
		}
	}
	return d, nil
}

func (d *decoder) readDump(ctx context.Context, path string) error {
	// A dump's routes apply to flows of any time, whenever it was made.
	at := schemas.Timestamp(1)
	if d.Routes {
		at = 0
	}
	return readMRT(ctx, path, uint64(time.Now().UnixNano()), at, func(r *schemas.BMPRecord) error { return d.route(ctx, r) })
}

func (d *decoder) readCapture(ctx context.Context, path string) error {
	if d.sessions == nil {
		d.sessions = newSessions(d.env.Config.Site, 0, func(r *schemas.BMPRecord) error { return d.route(ctx, r) })
	}
	before := d.datagrams + d.bmpRuns
	d.yield.nextFile()
	counts, err := readCapture(ctx, path, d.Stdin, func(item ingest.CaptureItem) error {
		if d.yield.add(item); item.BMP {
			d.bmpRuns++
			return d.sessions.add(item)
		}
		if d.datagrams++; !d.Routes {
			d.datagram(ctx, item)
		}
		return d.failed
	})
	switch {
	case err != nil:
		return err
	case d.datagrams+d.bmpRuns == before:
		return noTraffic(path, counts)
	case d.yield.fileError() != nil:
		return badFile(path, d.yield.fileError())
	case counts.Ignored > 0:
		d.env.Log.Info("ignored other traffic", "file", path, "packets", counts.Ignored)
	}
	return nil
}

func (d *decoder) route(ctx context.Context, r *schemas.BMPRecord) error {
	d.flows.Flush(ctx) // earlier flows must not see it, even if their time is the same
	d.tracker.Apply(r)
	d.changed, d.lastChange = true, max(d.lastChange, r.Time)
	if d.records++; d.records%releaseEvery == 0 {
		d.tracker.Release(min(r.Time, cmp.Or(d.flows.OldestHeld(), r.Time)))
	}
	return d.failed
}

func (d *decoder) datagram(ctx context.Context, item ingest.CaptureItem) {
	if d.changed {
		d.tracker.Publish()
		// Files need not be in order of time. Without history, a flow that is
		// older than the routes before it gets them as they are now.
		if item.Time < d.lastChange {
			d.tracker.Release(d.lastChange)
		}
		d.changed = false
	}
	d.flows.Datagram(ctx, &schemas.Datagram{Time: item.Time, Site: d.env.Config.Site, Source: item.Source, Payload: item.Payload})
}

// summarize says what gave no rows, since the log of single problems is limited.
func (d *decoder) summarize() {
	var report status.Report
	d.env.Status.Fill(&report)
	for _, drop := range report.Drops {
		d.env.Log.Warn("skipped", "stage", drop.Stage, "reason", drop.Reason, "count", drop.Count)
	}
	for _, e := range d.flows.Exporters() {
		if e.Held > 0 {
			d.env.Log.Warn("data sets were not decoded, because their template is not in the capture", "exporter", e.Addr, "sets", e.Held)
		}
	}
}
