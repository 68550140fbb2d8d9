package weirtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/weirflow/weir/internal/enginesecret"
)

// KafkaClient connects to the site's embedded broker, with its secret.
func (s *Site) KafkaClient(opts ...kgo.Opt) (*kgo.Client, error) {
	opts = append(slices.Clip(opts), kgo.SeedBrokers(s.Kafka))
	if secret, err := enginesecret.Read(s.DataDir); err == nil { // the first release makes none
		opts = append(opts, kgo.SASL(scram.Auth{User: enginesecret.User, Pass: secret}.AsSha256Mechanism()))
	}
	return kgo.NewClient(opts...)
}

// Login returns the settings with which a client that names the site's running engines as its servers gets in.
func (s *Site) Login() (kafka, clickHouse []string) {
	secret, err := enginesecret.Read(s.DataDir)
	if err != nil { // the first release makes none
		return nil, nil
	}
	return []string{"kafka.sasl.mechanism=scram-sha-256", "kafka.sasl.username=" + enginesecret.User, "kafka.sasl.password=" + secret},
		[]string{"clickhouse.username=" + enginesecret.User, "clickhouse.password=" + secret}
}

// Kafka is a broker in a process of its own, which a test can kill and restart.
type Kafka struct {
	*Process
	Address string

	start func() *Process
}

// Broker starts the embedded broker, or Apache Kafka if WEIR_TEST_KAFKA is
// "apache". Give its Address to a site as kafka.brokers.
func Broker(tb testing.TB) *Kafka {
	tb.Helper()
	k := &Kafka{}
	switch kind := os.Getenv("WEIR_TEST_KAFKA"); kind {
	case "", "embedded":
		site := NewSite(tb)
		k.Address = site.Kafka
		k.start = func() *Process { return site.Start("engine", "kafka") }
	case "apache":
		return Apache(tb, "")
	default:
		tb.Fatalf("WEIR_TEST_KAFKA is %q; it takes embedded or apache", kind)
	}
	k.Restart()
	return k
}

// Apache starts Apache Kafka, with more properties that override the usual ones.
// In them, $BROKER and $CONTROLLER stand for the addresses of its two listeners.
func Apache(tb testing.TB, more string) *Kafka {
	tb.Helper()
	k := &Kafka{Address: FreeAddress(tb)}
	k.start = apache(tb, k.Address, more)
	k.Restart()
	return k
}

// Client connects to the broker.
func (k *Kafka) Client(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(slices.Clip(opts), kgo.SeedBrokers(k.Address))...)
}

// Restart starts the broker again, on the same address and data, after Kill or Stop.
func (k *Kafka) Restart() { k.Process = k.start() }

const apacheProperties = `process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s
advertised.listeners=PLAINTEXT://%[1]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=%[3]s
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
`

// apache formats a one-node KRaft cluster, and returns the function that starts it.
func apache(tb testing.TB, address, more string) func() *Process {
	tb.Helper()
	jars := filepath.Join(Root(), "bin", "kafka")
	if _, err := os.Stat(jars); err != nil {
		tb.Fatalf("run `task kafka` to get Apache Kafka: %v", err)
	}
	dir := tb.TempDir()
	properties := filepath.Join(dir, "server.properties")
	controller := FreeAddress(tb)
	text := fmt.Appendf(nil, apacheProperties, address, controller, filepath.Join(dir, "data"))
	text = append(text, strings.NewReplacer("$BROKER", address, "$CONTROLLER", controller).Replace(more)...)
	if err := os.WriteFile(properties, text, 0o600); err != nil {
		tb.Fatal(err)
	}
	java := func(args ...string) *exec.Cmd {
		return exec.Command("java", append([]string{
			"-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1",
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", filepath.Join(jars, "*"),
		}, args...)...)
	}
	format := java("kafka.tools.StorageTool", "format", "--cluster-id", "d2Vpci10ZXN0LWthZmthIQ", "--config", properties)
	if out, err := format.CombinedOutput(); err != nil {
		tb.Fatalf("formatting Kafka's folder: %v\n%s", err, out)
	}
	return func() *Process {
		p := Launch(tb, java("kafka.Kafka", properties))
		tb.Cleanup(p.Kill) // a clean stop takes seconds, and nothing needs the data
		client, err := kgo.NewClient(kgo.SeedBrokers(address))
		if err != nil {
			tb.Fatal(err)
		}
		defer client.Close()
		Eventually(tb, func() error {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			defer cancel()
			return client.Ping(ctx)
		})
		return p
	}
}
