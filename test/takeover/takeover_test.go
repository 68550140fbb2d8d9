package takeover_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

var router = schemas.RouterID{Site: "default", Addr: netip.MustParseAddr("192.0.2.1")}

// collector writes to Kafka as a collector would have at any time.
type collector struct {
	t        *testing.T
	client   *kgo.Client
	sequence uint64
}

func (c *collector) put(topic string, at time.Time, value []byte) {
	c.t.Helper()
	if err := c.client.ProduceSync(c.t.Context(), &kgo.Record{Topic: topic, Timestamp: at, Value: value}).FirstErr(); err != nil {
		c.t.Fatal(err)
	}
}

func (c *collector) bmp(at time.Time, kind schemas.BMPKind, payload []byte) {
	r := schemas.BMPRecord{Time: schemas.At(at), Router: router, Kind: kind, Session: 1, Sequence: c.sequence, Payload: payload}
	c.sequence++
	c.put(schemas.TopicBMP, at, r.AppendRecord(nil))
}

func (c *collector) announce(at time.Time, origin uint32) {
	c.bmp(at, schemas.BMPMessages, weirtest.Announcement(origin))
}

func (c *collector) datagram(at time.Time, payload []byte) {
	d := schemas.Datagram{Time: schemas.At(at), Site: router.Site, Source: netip.AddrPortFrom(router.Addr, 9), Payload: payload}
	c.put(schemas.TopicFlows, at, d.AppendRecord(nil))
}

func (c *collector) awaitAcknowledged(offset int64) {
	c.t.Helper()
	weirtest.Eventually(c.t, func() error {
		commits, err := kadm.NewClient(c.client).FetchOffsets(c.t.Context(), "weir.enrich")
		if commit, _ := commits.Lookup(schemas.TopicFlows, 0); commit.At != offset {
			return errors.Join(err, fmt.Errorf("the workers are at offset %d", commit.At))
		}
		return nil
	})
}

func TestOutputTopicMustNotBeOneOfWeirs(t *testing.T) {
	for _, name := range []string{schemas.TopicFlows, schemas.TopicState, "two words"} {
		if got := weirtest.NewSite(t).Try("enrich", "--set", "worker.output_topic="+name); got.Status == 0 || !strings.Contains(got.Stderr, "worker.output_topic") {
			t.Errorf("%s gives %+v", name, got)
		}
	}
}

// Data comes before its template. Then its route changes, the hour ends, the
// worker restarts, and weir.state gains records that it cannot read.
func TestHeldDataKeepsTheRouteOfItsTime(t *testing.T) {
	site := weirtest.NewSite(t, "kafka.partitions=1", "decode.hold_time=3h", "rib.checkpoint_interval=1s", "worker.output_topic=enriched")
	up := site.Start("up")
	client, err := site.KafkaClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ConsumeTopics("enriched"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	c, encoder, then := &collector{t: t, client: client}, flowgen.NewEncoder(schemas.IPFIX), time.Now().Add(-2*time.Hour)
	template := encoder.Templates(then)[0]
	flow := func(at time.Time, id uint64) {
		c.datagram(at, encoder.Encode(at, []schemas.Flow{{SrcAddr: router.Addr, DstAddr: weirtest.Prefix.Addr().Next(), Bytes: id}})[0])
	}
	c.bmp(then, schemas.BMPOpened, nil)
	c.bmp(then, schemas.BMPMessages, weirtest.PeerUp(router.Addr))
	c.announce(then, 65001)
	flow(then.Add(time.Second), 1)
	c.awaitAcknowledged(1)
	c.announce(time.Now(), 65002)
	site.Await("SELECT count() FROM routes WHERE has(as_path, 65002)", "1")
	saved := up.Metric("weir_rib_checkpoints_total")
	weirtest.Eventually(t, func() error {
		if up.Metric("weir_rib_checkpoints_total") < saved+2 {
			return errors.New("no checkpoint has the new route yet")
		}
		return nil
	})
	c.put(schemas.TopicState, time.Now(), []byte("not a checkpoint"))
	up.Stop()

	site.Start("up")
	c.datagram(time.Now(), template)
	flow(time.Now(), 2)
	c.awaitAcknowledged(3)
	expectStored := func(when string) {
		t.Helper()
		for _, table := range []string{"flows", "flows_1m", "flows_5m", "flows_1h"} {
			if got := site.Query("SELECT dst_as, sum(bytes) FROM " + table + " GROUP BY ALL ORDER BY ALL"); got != "65001\t1\n65002\t2" {
				t.Errorf("%s, %s holds\n%s", when, table, got)
			}
		}
	}
	expectStored("after the restart")
	site.Run("replay", "--from", "-3h", "--to", "-1h")
	expectStored("after a replay of the data's hour")
	site.Run("replay", "--from", "-5m")
	expectStored("after a replay of the template's hour")

	var output []string
	ctx, cancel := context.WithTimeout(t.Context(), weirtest.Timeout)
	defer cancel()
	for len(output) < 2 && ctx.Err() == nil {
		for record := range client.PollFetches(ctx).RecordsAll() {
			var f struct {
				Bytes  uint64
				AS     uint32 `json:"dst_as"`
				Offset int64  `json:"kafka_offset"`
			}
			err := json.Unmarshal(record.Value, &f)
			output = append(output, fmt.Sprintf("%s %v %v", record.Key, f, err))
		}
	}
	if got := strings.Join(output, ", "); got != "default/192.0.2.1 {1 65001 1} <nil>, default/192.0.2.1 {2 65002 2} <nil>" {
		t.Errorf("the output topic has %s", got)
	}
}
