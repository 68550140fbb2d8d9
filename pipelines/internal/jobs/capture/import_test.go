package capture

import (
	"bytes"
	"compress/gzip"
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

var longAgo = time.Date(2019, 3, 1, 12, 0, 0, 0, time.UTC)

// packets is a route from each of three routers, then n flows from each.
func packets(n int) (all []pcapgen.Packet) {
	add := func(data []byte) {
		all = append(all, pcapgen.Packet{Time: longAgo.Add(time.Duration(len(all)) * time.Millisecond), Data: data})
	}
	routers := map[netip.AddrPort]*flowgen.Encoder{}
	for i := range 3 * n {
		router := netip.AddrPortFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(1 + i%3)}), 40000)
		if routers[router] == nil {
			routers[router] = flowgen.NewEncoder(schemas.IPFIX)
			add(pcapgen.TCP(router, 0, pcapgen.ACK, routegen.AppendBMP(nil, rt.Announce("10.0.0.0/8", 1))))
		}
		for _, d := range routers[router].Encode(longAgo, []schemas.Flow{{SrcAddr: router.Addr(), DstAddr: router.Addr(), Bytes: uint64(100 + i), Packets: 1}}) {
			add(pcapgen.UDP(router, d))
		}
	}
	return all
}

func save(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "input")
	rt.Must(t, os.WriteFile(path, content, 0o600))
	return path
}

type site struct{ *rt.Broker }

func (s site) run(o ImportOptions, paths ...string) error {
	_, err := Import(s.T.Context(), rt.NewEnv(s.T, s.Setting), paths, o)
	return err
}

// records returns the values in weir.flows and weir.bmp.
func (s site) records() (values []string) {
	for _, topic := range []string{schemas.TopicFlows, schemas.TopicBMP} {
		spans, err := kafka.Spans(s.T.Context(), s.Client, topic)
		for partition, span := range spans {
			err = errors.Join(err, s.Kafka.Scan(s.T.Context(), topic, int32(partition), span, func(r *kgo.Record) error {
				values = append(values, string(r.Value))
				return nil
			}))
		}
		rt.Must(s.T, err)
	}
	return values
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, want one with %q", err, text)
	}
}

func TestImportRefusesTheSameContentUnlessForced(t *testing.T) {
	t.Parallel()
	s, capture := site{rt.NewBroker(t)}, pcapgen.File(packets(2)...)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(capture)
	rt.Must(t, errors.Join(err, w.Close()))
	dump := save(t, rt.Dump(0, 10, 1).Payload)

	wantError(t, s.run(ImportOptions{}, save(t, capture), save(t, capture)), "is the same as")
	rt.Must(t, s.run(ImportOptions{}, dump, save(t, capture)))
	once := len(s.records())
	wantError(t, s.run(ImportOptions{}, dump), "was already imported")
	wantError(t, s.run(ImportOptions{KeepTime: true}, save(t, zipped.Bytes())), "was already imported")
	wantError(t, s.run(ImportOptions{}, save(t, pcapgen.File(packets(3)...))), "begins with all of")
	if n := len(s.records()); n != once {
		t.Errorf("refused imports took the records from %d to %d", once, n)
	}
	rt.Must(t, s.run(ImportOptions{Force: true}, dump, save(t, capture)))
	if got := s.records(); len(got) != 2*once || len(slices.Compact(slices.Sorted(slices.Values(got)))) != 2*once {
		t.Errorf("a forced import took the records from %d to %d, or reused their positions", once, len(got))
	}
}

func TestImportGoesOnWhereItWasInterrupted(t *testing.T) {
	t.Parallel()
	whole, s, path := site{rt.NewBroker(t)}, site{rt.NewBroker(t)}, save(t, pcapgen.File(packets(20)...))
	rt.Must(t, whole.run(ImportOptions{}, path))
	want := whole.records()

	// The second Kafka has the journal's first entry, all routes, and each exporter's first datagrams.
	j, err := openJournal(t.Context(), s.Kafka, s.Client)
	rt.Must(t, errors.Join(err, whole.Kafka.Scan(t.Context(), schemas.TopicImports, 0, kafka.Span{End: 1}, func(r *kgo.Record) error {
		s.Put(schemas.TopicImports, 0, r.Value)
		return nil
	})))
	rt.Must(t, j.read(t.Context()))
	for _, value := range want {
		var d schemas.Datagram
		if d.ParseRecord([]byte(value)) != nil || d.Stream != j.runs[0].stream() {
			s.Put(schemas.TopicBMP, 0, []byte(value))
		} else if d.Sequence < 10*uint64(d.Source.Addr().As4()[3]) {
			s.Put(schemas.TopicFlows, 0, []byte(value))
		}
	}
	wantError(t, s.run(ImportOptions{KeepTime: true}, path), "has not finished")
	rt.Must(t, s.run(ImportOptions{}, path))
	if got := s.records(); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
		t.Errorf("the two attempts wrote %d records, which are not the %d of a whole import", len(got), len(want))
	}
	wantError(t, s.run(ImportOptions{}, path), "was already imported")
}

func TestImportDoesNotJoinOneThatMustWithdraw(t *testing.T) {
	t.Parallel()
	s, path := site{rt.NewBroker(t)}, save(t, pcapgen.File(packets(2)...))
	rt.Must(t, s.run(ImportOptions{}, path))
	j, err := openJournal(t.Context(), s.Kafka, s.Client)
	rt.Must(t, err)
	second, want := j.runs[0], len(s.records())
	second.Time, second.Done = second.Time+1000, false
	rt.Must(t, j.write(t.Context(), second))
	if err := s.run(ImportOptions{}, path); err == nil || len(s.records()) != want {
		t.Errorf("%d records, want %d and a refusal; error: %v", len(s.records()), want, err)
	}
}

func TestImportsThatBeginTogetherWriteOneSetOfRecords(t *testing.T) {
	t.Parallel()
	alone, s, path := site{rt.NewBroker(t)}, site{rt.NewBroker(t)}, save(t, pcapgen.File(packets(2)...))
	rt.Must(t, alone.run(ImportOptions{}, path))
	var imports sync.WaitGroup
	for range 4 {
		imports.Go(func() { _ = s.run(ImportOptions{}, path) }) // each is refused, or joins the first
	}
	imports.Wait()
	// Workers drop a record whose position they have seen.
	if got, want := len(slices.Compact(slices.Sorted(slices.Values(s.records())))), len(alone.records()); got != want {
		t.Errorf("%d distinct records, want %d", got, want)
	}
}

func TestImportOfNothingNamesTheCause(t *testing.T) {
	t.Parallel()
	s, router, all := site{rt.NewBroker(t)}, netip.MustParseAddrPort("192.0.2.1:40000"), packets(1)
	one := func(data []byte) string { return save(t, pcapgen.File(pcapgen.Packet{Time: longAgo, Data: data})) }
	template, data := one(all[1].Data), one(all[2].Data)
	for cause, path := range map[string]string{
		"only templates":                 template,
		"template is not in the capture": data,
		"192.0.2.1 sent":                 one(pcapgen.UDP(router, append([]byte{0, 10, 0, 24}, append(make([]byte, 12), 0, 2, 0, 8, 1, 0, 0, 9)...))),
		"no BMP message has a route":     one(pcapgen.TCP(router, 0, pcapgen.ACK, routegen.AppendInitiation(nil, "edge"))),
	} {
		wantError(t, s.run(ImportOptions{}, path), cause)
	}
	if n := len(s.records()); n > 0 {
		t.Errorf("%d records were written", n)
	}
	rt.Must(t, s.run(ImportOptions{}, template, data))
}
