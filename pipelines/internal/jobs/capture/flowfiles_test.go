package capture

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

// nfdumpJSON has flows of 1 to n bytes from three routers, each in a datagram of its own.
func nfdumpJSON(n int) string {
	var text strings.Builder
	for i := 1; i <= n; i++ {
		fmt.Fprintf(&text, `,{"last":%q,"ip4_router":"192.0.2.%d","in_bytes":%d}`, longAgo.Add(time.Duration(i)*time.Second).Format(time.RFC3339), 1+i%3, i)
	}
	return "[" + strings.TrimPrefix(text.String(), ",") + "]"
}

// flowSizes returns the bytes of the flows in Kafka, in rising order.
func (s site) flowSizes() (sizes []uint64) {
	decoder := ingest.NewDecoder(ingest.DecoderConfig{})
	for _, value := range s.records() {
		var d schemas.Datagram
		rt.Must(s.T, d.ParseRecord([]byte(value)))
		for _, f := range decoder.Decode(nil, &d) {
			sizes = append(sizes, f.Bytes)
		}
	}
	slices.Sort(sizes)
	return sizes
}

func piped(text string) ImportOptions { return ImportOptions{Stdin: strings.NewReader(text)} }

func TestImportKnowsStoredFlowsFromAFileOrAPipe(t *testing.T) {
	t.Parallel()
	s, text := site{rt.NewBroker(t)}, nfdumpJSON(3)
	wantError(t, s.run(piped(text[:len(text)-9]), Stdin), "-: line 1: the file is cut off; nothing was imported")
	wantError(t, s.run(piped(""), Stdin), "nothing came")
	wantError(t, s.run(piped("ts,te,td\n"), Stdin), "neither nfdump -o json nor IPFIX")
	wantError(t, s.run(piped(nfdumpJSON(0)), Stdin), "found no flow")
	wantError(t, s.run(piped(strings.ReplaceAll(text, "2019", "2099")), Stdin), "--tz")
	wantError(t, s.run(ImportOptions{}, t.TempDir()), "nfdump -R FOLDER")
	quiet := save(t, []byte("[\nNo matching flows\n]\n"))
	rt.Must(t, s.run(piped(text), quiet, Stdin, quiet))
	wantError(t, s.run(ImportOptions{}, save(t, []byte(text))), "was already imported")
	wantError(t, s.run(piped(nfdumpJSON(4)), Stdin), "begins with all of")
	if got := s.flowSizes(); !slices.Equal(got, []uint64{1, 2, 3}) {
		t.Errorf("Kafka has %v", got)
	}
}

// The first attempt waits for workers that are not there, and is stopped. Kafka's
// retention then takes all that it wrote, and the second attempt writes just the rest.
func TestImportWaitsForWorkersAndGoesOnFromItsNote(t *testing.T) {
	t.Parallel()
	s, path, o := site{rt.NewBroker(t)}, save(t, []byte(nfdumpJSON(100))), ImportOptions{stepBytes: 1000}
	env, admin := rt.NewEnv(t, s.Setting), kadm.NewClient(s.Client)
	j, err := openJournal(t.Context(), s.Kafka, s.Client)
	rt.Must(t, err)
	offsets := func(ends []int64) (list kadm.Offsets) {
		for p, end := range ends {
			list.AddOffset(schemas.TopicFlows, int32(p), end, -1)
		}
		return list
	}
	rt.Must(t, s.Kafka.EnsureCoreTopics(t.Context(), s.Client, env.Config))
	ends, err := j.endsOf(t.Context(), schemas.TopicFlows)
	rt.Must(t, errors.Join(err, admin.CommitAllOffsets(t.Context(), env.Config.Worker.Group, offsets(ends))))

	ctx, stop := context.WithCancel(t.Context())
	stopped := make(chan error)
	go func() {
		_, err := Import(ctx, env, []string{path}, o)
		stopped <- err
	}()
	for span := (kafka.Span{}); span.End < 2+stepsAhead; time.Sleep(10 * time.Millisecond) { // its entry, and a note for each step
		span, err = kafka.PartitionSpan(t.Context(), s.Client, schemas.TopicImports, 0)
		rt.Must(t, err)
	}
	first := s.flowSizes()
	stop()
	if err := <-stopped; !errors.Is(err, context.Canceled) || len(first) > 50 {
		t.Fatalf("with no worker it wrote %d flows, and ended with %v", len(first), err)
	}

	ends, err = j.endsOf(t.Context(), schemas.TopicFlows)
	rt.Must(t, err)
	_, err = admin.DeleteRecords(t.Context(), offsets(ends))
	rt.Must(t, errors.Join(err, s.run(ImportOptions{}, path)))
	all := append(first, s.flowSizes()...)
	if len(all) != 100 || len(slices.Compact(all)) != 100 {
		t.Errorf("the two attempts wrote %v", all)
	}
}
