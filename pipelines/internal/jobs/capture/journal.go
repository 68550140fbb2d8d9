package capture

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/schemas"
)

const (
	journalVersion = 1
	maxEntryBytes  = 900_000 // below what a broker takes by default
)

// run is one import, as weir.imports has it: once before its first record is
// written, and once more, with Done, after its last. Between them are notes of its
// place, which have no files. All that it writes follows from its files and these
// fields, so a second attempt writes the same records.
type run struct {
	Version  int                `json:"version"`
	Time     schemas.Timestamp  `json:"time"` // when it began, which also names it
	Site     string             `json:"site"`
	KeepTime bool               `json:"keep_time"`
	Forced   bool               `json:"forced,omitempty"`
	Flags    []string           `json:"flags,omitempty"`   // the others that its files were read with
	Flushed  uint64             `json:"flushed,omitempty"` // Kafka has all routes, and the datagrams up to this one
	Files    []file             `json:"files"`
	Extents  extents            `json:"extents,omitempty"` // of all its files together
	From     map[string][]int64 `json:"from,omitempty"`    // the topics' end offsets when it began, or at Flushed
	Done     bool               `json:"done"`
}

type file struct {
	Path string `json:"path"`
	content
}

func newRun(site string, files []*Imported, o ImportOptions) run {
	r := run{Version: journalVersion, Time: schemas.At(time.Now()), Site: site, KeepTime: o.KeepTime, Forced: o.Force, Extents: extents{}}
	if o.Zone != nil {
		r.Flags = append(r.Flags, "--tz", o.Zone.String())
	}
	if o.Exporter.IsValid() {
		r.Flags = append(r.Flags, "--exporter", o.Exporter.String())
	}
	for _, f := range files {
		r.Files = append(r.Files, file{f.Path, f.content})
		for exporter, e := range f.extents {
			r.Extents.add(exporter, e)
		}
	}
	return r
}

// stream is even, which marks datagrams as imported. Their positions also let
// the workers drop the repeats if an import runs twice at once.
func (r *run) stream() uint64 { return uint64(r.Time) << 1 }

func (r *run) isLike(other run) bool {
	return r.Site == other.Site && r.KeepTime == other.KeepTime &&
		slices.EqualFunc(r.Files, other.Files, func(a, b file) bool { return a.content == b.content })
}

func (r *run) command() string {
	words := append([]string{"weir import"}, r.Flags...)
	if r.KeepTime {
		words = append(words, "--keep-time")
	}
	for _, f := range r.Files {
		words = append(words, f.Path)
	}
	return fmt.Sprintf("%q in site %s", strings.Join(words, " "), r.Site)
}

// journal is the list of imports, which keeps a file from being stored twice.
type journal struct {
	kafka  kafka.Cluster
	client *kgo.Client
	runs   []run // oldest first
}

func openJournal(ctx context.Context, cluster kafka.Cluster, client *kgo.Client) (*journal, error) {
	if _, err := cluster.EnsureTopic(ctx, client, kafka.Topic{Name: schemas.TopicImports, Partitions: 1}); err != nil {
		return nil, err
	}
	j := &journal{kafka: cluster, client: client}
	return j, j.read(ctx)
}

func (j *journal) read(ctx context.Context) error {
	span, err := kafka.PartitionSpan(ctx, j.client, schemas.TopicImports, 0)
	if err != nil {
		return err
	}
	j.runs = nil
	places := map[schemas.Timestamp]int{}
	return j.kafka.Scan(ctx, schemas.TopicImports, 0, span, func(record *kgo.Record) error {
		var r run
		if err := json.Unmarshal(record.Value, &r); err != nil || r.Version != journalVersion {
			return fmt.Errorf("record %d of %s is not of format version %d, so what was imported is unknown; use the newest weir",
				record.Offset, schemas.TopicImports, journalVersion)
		}
		if i, ok := places[r.Time]; r.Flushed > 0 {
			if ok && !j.runs[i].Done && r.Flushed > j.runs[i].Flushed {
				j.runs[i].Flushed, j.runs[i].From = r.Flushed, r.From
			}
		} else if ok {
			j.runs[i] = r
		} else {
			places[r.Time], j.runs = len(j.runs), append(j.runs, r)
		}
		return nil
	})
}

func (j *journal) write(ctx context.Context, r run) error {
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if len(value) > maxEntryBytes {
		return fmt.Errorf("%d files with %d exporters are too many for one import; split it into at least %d", len(r.Files), len(r.Extents), len(value)/maxEntryBytes+1)
	}
	return kafka.Produce(ctx, j.client, &kgo.Record{Topic: schemas.TopicImports, Value: value})
}

// note records that Kafka has a run's datagrams up to one, before these ends of weir.flows.
func (j *journal) note(ctx context.Context, r run, flushed uint64, ends []int64) error {
	return j.write(ctx, run{Version: journalVersion, Time: r.Time, Flushed: flushed, From: map[string][]int64{schemas.TopicFlows: ends}})
}

func (j *journal) endsOf(ctx context.Context, topic string) (ends []int64, err error) {
	spans, err := kafka.Spans(ctx, j.client, topic)
	for _, span := range spans {
		ends = append(ends, span.End)
	}
	return ends, err
}

// shorter returns the lengths of the imported files that one of these may begin with.
func (j *journal) shorter(files []*Imported) map[int]bool {
	lengths := map[int]bool{}
	for _, r := range j.runs {
		for _, known := range r.Files {
			if slices.ContainsFunc(files, func(f *Imported) bool { return f.content.Start == known.Start && f.content.Items > known.Items }) {
				lengths[known.Items] = true
			}
		}
	}
	return lengths
}

// begin notes a new run. If the same one was interrupted, it returns that
// instead, with how far it got.
func (j *journal) begin(ctx context.Context, r run, files []*Imported, force bool) (run, map[position]uint64, error) {
	for i, earlier := range slices.Backward(j.runs) {
		if !r.isLike(earlier) {
			continue
		} else if earlier.Done {
			break
		} else if !earlier.Forced && checkNew(r.Site, files, j.runs[:i]) != nil {
			continue // it began together with one before it, and must withdraw
		}
		// A forced import goes on too, since it may have needed the flag to begin at all.
		if written, err := j.progress(ctx, earlier); !force || !errors.Is(err, errNoTrace) {
			return earlier, written, err
		}
		break
	}
	if !force {
		if err := checkNew(r.Site, files, j.runs); err != nil {
			return r, nil, err
		}
	}
	r.From = map[string][]int64{}
	for _, topic := range []string{schemas.TopicFlows, schemas.TopicBMP} {
		ends, err := j.endsOf(ctx, topic)
		if err != nil {
			return r, nil, err
		}
		r.From[topic] = ends
	}
	if err := j.write(ctx, r); err != nil || force {
		return r, nil, err
	}
	// Of two imports that begin together, the one that is first in the journal goes on.
	if err := j.read(ctx); err != nil {
		return r, nil, err
	}
	own := slices.IndexFunc(j.runs, func(other run) bool { return other.Time == r.Time })
	err := checkNew(r.Site, files, j.runs[:max(own, 0)])
	if err != nil {
		r.Files, r.Extents = nil, nil
		err = errors.Join(err, j.finish(ctx, r))
	}
	return r, nil, err
}

func (j *journal) finish(ctx context.Context, r run) error {
	r.Done, r.From, r.Flushed = true, nil, 0
	return j.write(ctx, r)
}

// checkNew fails if a file repeats or overlaps another, or one of these runs'.
func checkNew(site string, files []*Imported, runs []run) error {
	const advice = "its flows and routes would count twice; use --force to import it anyway"
	for i, f := range files {
		if f.content.Items == 0 { // a quiet time gives such a file
			continue
		}
		if same := slices.IndexFunc(files[:i], func(other *Imported) bool { return other.content == f.content }); same >= 0 {
			return fmt.Errorf("%s is the same as %s, and %s", f.Path, files[same].Path, advice)
		}
		for _, r := range slices.Backward(runs) {
			for _, known := range r.Files {
				switch when := r.Time.Time().Format(time.RFC3339); {
				case known.content != f.content && !slices.Contains(f.extends, known.Digest):
				case !r.Done:
					return fmt.Errorf("%s is already part of an import that began at %s and has not finished; run %s to finish that, or use --force to import it anyway",
						f.Path, when, r.command())
				case known.content == f.content:
					return fmt.Errorf("%s was already imported at %s, as %q, and %s", f.Path, when, known.Path, advice)
				default:
					return fmt.Errorf("%s begins with all of %q, which was already imported at %s, and %s", f.Path, known.Path, when, advice)
				}
			}
		}
	}
	return checkOverlap(site, files, runs)
}

// position names records that keep their order in Kafka: one exporter's
// datagrams in a stream, or one router's session.
type position struct {
	sender schemas.RouterID
	id     uint64
}

func flowPosition(d *schemas.Datagram) position {
	return position{schemas.RouterID{Site: d.Site, Addr: d.Source.Addr().Unmap()}, d.Stream}
}

func routePosition(r *schemas.BMPRecord) position { return position{r.Router, r.Session} }

var errNoTrace = errors.New("Kafka no longer shows how far it got") //nolint:staticcheck // a name

// progress reads what Kafka has taken since a run began, and returns the next
// sequence number of each imported position.
func (j *journal) progress(ctx context.Context, r run) (map[position]uint64, error) {
	next := map[position]uint64{}
	var d schemas.Datagram
	var route schemas.BMPRecord
	note := func(record *kgo.Record) error {
		if record.Topic == schemas.TopicFlows && d.ParseRecord(record.Value) == nil && d.Stream == r.stream() {
			next[flowPosition(&d)] = max(next[flowPosition(&d)], d.Sequence+1)
		} else if record.Topic == schemas.TopicBMP && route.ParseRecord(record.Value) == nil && route.Router.Source() != schemas.SourceLive {
			next[routePosition(&route)] = max(next[routePosition(&route)], route.Sequence+1)
		}
		return nil
	}
	for topic, from := range r.From {
		spans, err := kafka.Spans(ctx, j.client, topic)
		if err != nil {
			return nil, err
		}
		for partition, span := range spans {
			// Past a note, at most one step is in doubt, and the workers drop what they have seen of it.
			if partition < len(from) && (from[partition] < span.Start && r.Flushed == 0 || from[partition] > span.End) {
				return nil, fmt.Errorf("this import already began at %s and was interrupted, and %w; use --force to import all of it again",
					r.Time.Time().Format(time.RFC3339), errNoTrace)
			} else if partition < len(from) {
				span.Start = max(span.Start, from[partition])
			}
			if err := j.kafka.Scan(ctx, topic, int32(partition), span, note); err != nil {
				return nil, err
			}
		}
	}
	return next, nil
}
