package formats

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// first is the frozen release whose data these tests relabel, each format with
// a number of its own, so that a refusal shows which it is about.
const first = "1"

// last returns the last record of a partition that has a value.
func (b broker) last(topic string, partition int32) *kgo.Record {
	return b.lastWhere(topic, partition, func(r *kgo.Record) bool { return len(r.Value) > 0 })
}

func (b broker) lastWhere(topic string, partition int32, match func(*kgo.Record) bool) (last *kgo.Record) {
	reader, err := b.connect(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().AtStart()}}))
	must(b.t, err)
	defer reader.Close()
	ctx, cancel := context.WithTimeout(b.t.Context(), weirtest.Timeout)
	defer cancel()
	for next, end := int64(0), b.ends(topic)[topic][partition].At; next < end; {
		fetches := reader.PollFetches(ctx)
		must(b.t, fetches.Err())
		fetches.EachRecord(func(r *kgo.Record) {
			if next = r.Offset + 1; match(r) {
				last = r
			}
		})
	}
	return last
}

// repeat writes a changed copy of each partition's last record.
func (b broker) repeat(topic string, change func(*kgo.Record)) {
	for partition := range b.ends(topic)[topic] {
		r := b.last(topic, partition)
		r.Context, r.Timestamp = nil, time.Now()
		change(r)
		must(b.t, b.client.ProduceSync(b.t.Context(), r).FirstErr())
	}
}

func gunzip(t *testing.T, b []byte) []byte {
	zipped, err := gzip.NewReader(bytes.NewReader(b))
	must(t, err)
	b, err = io.ReadAll(zipped)
	must(t, err)
	return b
}

// kafkaOf thaws the core, and runs its broker alone.
func kafkaOf(t *testing.T) (core, ams site, kafka broker) {
	t.Parallel()
	core, ams = thaw(t, first)
	core.start("engine", "kafka")
	core.Set("kafka.brokers=" + core.Kafka)
	return core, ams, core.broker()
}

func (s site) refuses(want string, args ...string) {
	s.t.Helper()
	if r := s.Try(s.with(append(args, "--set", "http.listen="))...); r.Status != 1 || !strings.Contains(r.Stderr, want) {
		s.t.Errorf("weir %v ends with status %d, and without %q in:\n%s", args, r.Status, want, r.Stderr)
	}
}

// said returns all that a process has logged, and the site's status.
func (s site) said(p *weirtest.Process) func() string {
	return func() string { return p.Log() + s.Try(s.with([]string{"status"})...).Stdout }
}

func TestNewerRecordFormatsAreReported(t *testing.T) {
	core, _, kafka := kafkaOf(t)
	versions := map[string]byte{schemas.TopicFlows: 11, schemas.TopicBMP: 12, schemas.TopicState: 13, "weir.metadata": 14, "weir.networks": 15}
	for topic, version := range versions {
		kafka.repeat(topic, func(r *kgo.Record) { r.Value[0] = version })
	}
	kafka.repeat(schemas.TopicRIB, func(r *kgo.Record) {
		r.Value = bytes.Replace(r.Value, []byte(`{"version":1,`), []byte(`{"version":16,`), 1)
	})
	said := core.said(core.start("up", "--stages", "enrich"))
	for _, version := range []string{"11", "12", "13", "14", "15", "16"} {
		awaitText(t, said, "format version "+version+", and this release reads")
	}

	core.Await("SELECT count() FROM flows", "7")
	core.Query("INSERT INTO migrations (version) VALUES (17)")
	core.refuses("its schema is version 17", "migrate")
}

func TestWorkerRefusesNewerCommits(t *testing.T) {
	core, _, kafka := kafkaOf(t)
	kafka.recommit("weir.enrich", func(o *kadm.Offset) { o.Metadata = `{"weir":21,"until":"of another type"}` })
	awaitText(t, core.Launch(core.with([]string{"up", "--stages", "enrich"})...).Log, "a newer Weir committed this partition's offset (format 21)")
}

func TestRelayRefusesANewerPeer(t *testing.T) {
	core, ams, kafka := kafkaOf(t)
	kafka.repeat("weir.store.things", func(r *kgo.Record) { r.Value[0] = 31 })
	core.refuses("format version 31", "relay")

	kafka.repeat(schemas.TopicFlows, func(r *kgo.Record) { r.Headers = []kgo.RecordHeader{{Key: "weir.origin", Value: []byte("32/ams")}} })
	ams.start("up", "--stages", "relay")
	relay := core.start("relay", "--set", "relay.stores=[]")
	awaitText(t, relay.Log, `weir.origin at offset`)
	relay.Stop()

	groups, err := kafka.ListGroups(t.Context())
	must(t, err)
	for _, group := range groups.Groups() {
		if strings.HasSuffix(group, ".lease") {
			kafka.recommit(group, func(o *kadm.Offset) { o.Metadata = "33 core 1 1" })
		}
	}
	awaitText(t, core.start("relay", "--set", "relay.stores=[]").Log, "does not know the format of group")
}

func TestRegistryAndDataFolderRefuseNewerFormats(t *testing.T) {
	core, ams, kafka := kafkaOf(t)
	kafka.repeat("weir.registry", func(r *kgo.Record) { r.Value[len("WRL")] = 41 })
	awaitText(t, core.Launch("registry").Log, "the log has format 41")

	must(t, os.WriteFile(filepath.Join(ams.DataDir, "weir-format"), []byte("42\n"), 0o600))
	ams.refuses("has format 42", "up")
}

// A report counts for only seconds, so the frozen one is sent again until it shows.
func TestStatusReports(t *testing.T) {
	core, _, kafka := kafkaOf(t)
	report := gunzip(t, kafka.last("weir.status", 0).Value)
	for version, want := range map[string]string{"1": `"site":"core"`, "51": "format version 51"} {
		var value bytes.Buffer
		z := gzip.NewWriter(&value)
		_, err := z.Write(bytes.Replace(report, []byte(`{"version":1,`), []byte(`{"version":`+version+`,`), 1))
		must(t, errors.Join(err, z.Close()))
		awaitText(t, func() string {
			kafka.repeat("weir.status", func(r *kgo.Record) { r.Value = value.Bytes() })
			return core.Try(core.with([]string{"status", "--format", "json"})...).Stdout
		}, want)
	}
}
