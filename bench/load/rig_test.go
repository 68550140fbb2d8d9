// Package load measures whole Weir processes under UDP load: beside a bare
// producer, beside pmacct, on Kafka's disk, and at ten times the size. It needs
// Linux and Debian's pmacct.
package load

import (
	"fmt"
	"os"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/routegen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// network is the input. It takes long to make, so the benchmarks share it.
type network struct {
	dir       string // of the enrichment's files
	config    string
	table     *routegen.Table
	streams   [isp.Routers][]byte
	datagrams []isp.Datagram
}

var shared network

func TestMain(m *testing.M) {
	if os.Getenv(bareVariable) != "" {
		fmt.Fprintln(os.Stderr, bareLoop(os.Args[1], os.Args[2]))
		os.Exit(1)
	}
	m.Run()
	_ = os.RemoveAll(shared.dir) // the system clears its temporary folder in the end
}

// flows has only the table and the datagrams.
func flows(b *testing.B) *network {
	if shared.table == nil {
		shared.table = isp.Table(b)
		shared.datagrams = isp.Datagrams(shared.table.Prefixes, 1_000_000)
	}
	return &shared
}

func wholeNetwork(b *testing.B) *network {
	n := flows(b)
	if n.config == "" {
		var err error
		n.dir, err = os.MkdirTemp("", "weir-bench")
		isp.Must(b, err)
		n.config, n.streams = isp.SaveContext(b, n.dir, n.table), isp.Streams(n.table)
	}
	return n
}

// sendTables leaves the sessions open.
func (n *network) sendTables(b *testing.B, address string) {
	for r := range isp.Router(isp.Routers) {
		weirtest.Send(b, weirtest.Dial(b, "tcp", r.Addr().String(), address), n.streams[r])
	}
}

func (n *network) routes() float64 { return float64(isp.Routers * len(n.table.Prefixes)) }

func newEnv(sets ...string) (*stage.Env, error) { return isp.Env(config.Source{Sets: sets}) }

// broker is a Kafka in a process of its own, and a client of it.
type broker struct {
	*weirtest.Kafka
	b      *testing.B
	env    *stage.Env
	client *kgo.Client
}

func connect(b *testing.B, address string, sets ...string) *broker {
	env, err := newEnv(append(sets, "kafka.brokers="+address)...)
	isp.Must(b, err)
	client, err := env.Kafka.NewClient(b.Context())
	isp.Must(b, err)
	b.Cleanup(client.Close)
	return &broker{b: b, env: env, client: client}
}

func newBroker(b *testing.B) *broker {
	process := weirtest.Broker(b)
	k := connect(b, process.Address)
	k.Kafka = process
	return k
}

func (k *broker) spans(topic string) []kafka.Span {
	spans, err := kafka.Spans(k.b.Context(), k.client, topic)
	isp.Must(k.b, err)
	return spans
}

// records returns how many a topic has ever taken.
func (k *broker) records(topic string) (n int) {
	for _, span := range k.spans(topic) {
		n += int(span.End)
	}
	return n
}

// scan reads at most the last so many records of each partition.
func (k *broker) scan(topic string, last int64, each func(*kgo.Record) error) {
	for p, span := range k.spans(topic) {
		span.Start = max(span.Start, span.End-last)
		isp.Must(k.b, k.env.Kafka.Scan(k.b.Context(), topic, int32(p), span, each))
	}
}
