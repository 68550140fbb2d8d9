package capture

import (
	"fmt"
	"net/netip"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/schemas"
)

// yield finds out whether files give any flow or route, and if not, why. It
// decodes each file only as far as the first one.
type yield struct {
	decoder *ingest.Decoder
	parsers map[int]*ingest.BMPParser // by stream
	flows   []schemas.Flow            // scratch

	fromAny, fromFile bool
	problem           error // the present file's first
	hasDatagrams      bool
}

func newYield(c *config.Config) *yield {
	y := &yield{parsers: map[int]*ingest.BMPParser{}}
	conf := metadata.DecoderConfig(c)
	conf.OnProblem = func(p ingest.Problem) { y.note(p.Exporter, p.Err) }
	conf.OnNAT = func(*schemas.NATEvent) { y.found() }
	y.decoder = ingest.NewDecoder(conf)
	return y
}

func (y *yield) nextFile() {
	y.fromFile, y.problem = false, nil
	clear(y.parsers)
}

func (y *yield) note(sender netip.Addr, problem error) {
	if y.problem == nil && problem != nil {
		y.problem = fmt.Errorf("%v sent %w", sender, problem)
	}
}

func (y *yield) found() { y.fromAny, y.fromFile = true, true }

func (y *yield) route(u *schemas.RouteUpdate) {
	if len(u.Routes) > 0 {
		y.found()
	}
}

func (y *yield) add(item ingest.CaptureItem) {
	switch {
	case y.fromFile:
	case !item.BMP:
		y.hasDatagrams = true
		d := schemas.Datagram{Time: item.Time, Source: item.Source, Payload: item.Payload}
		if y.flows = y.decoder.Decode(y.flows[:0], &d); len(y.flows) > 0 {
			y.found()
		}
	default:
		if y.parsers[item.Stream] == nil {
			y.parsers[item.Stream] = ingest.NewBMPParser(ingest.AddPathAuto)
		}
		for b := item.Payload; len(b) > 0; {
			n, _ := ingest.SplitBMP(b) // the capture has framed it
			y.note(item.Source.Addr(), y.parsers[item.Stream].Parse(item.Time, b[:n], y.route))
			b = b[n:]
		}
	}
}

func (y *yield) addMRT(records []byte) {
	if !y.fromFile {
		ingest.ParseMRT(1, records, func(u *schemas.RouteUpdate, _ bool) { y.route(u) })
	}
}

// fileError says why the present file gave nothing, if a fault of its own is the
// cause. One that holds only templates may still serve the next.
func (y *yield) fileError() error {
	if y.fromFile || y.problem == nil {
		return nil
	}
	return fmt.Errorf("it yields no flow and no route: %w", y.problem)
}

// err says why all the files together gave nothing.
func (y *yield) err() error {
	if y.fromAny {
		return nil
	}
	return fmt.Errorf("found no flow and no route: %s", whyNothing(y.hasDatagrams, y.decoder.OldestHeld() != 0))
}

func whyNothing(datagrams, held bool) string {
	switch {
	case held:
		return "there are data sets, but their template is not in the capture"
	case datagrams:
		return "the datagrams hold only templates, options or counters"
	}
	return "no BMP message has a route of a family that Weir reads"
}

func noTraffic(path string, counts ingest.CaptureCounts) error {
	return badFile(path, fmt.Errorf("found no NetFlow, IPFIX, sFlow or BMP in its %d packets", counts.Packets))
}
