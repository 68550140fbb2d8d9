package vrplog

import (
	"context"
	"net/netip"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/rpki"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/schemas"
)

// hosts returns VRPs for the first n addresses of 10.0.0.0/8.
func hosts(n int, as uint32) (set rpki.Set) {
	for i := range n {
		v, _ := rpki.NewVRP(netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), 32), 32, as)
		set = append(set, v)
	}
	return set
}

func TestLogSkipsAHalfWrittenSetAndTrimsToTheHorizon(t *testing.T) {
	broker := rt.NewBroker(t)
	env := rt.NewEnv(t, broker.Setting)
	client, err := env.Kafka.NewClient(t.Context())
	rt.Must(t, err)
	defer client.Close()
	log := New(env.Kafka, client, env.Telemetry)
	rt.Must(t, log.Create(t.Context()))
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		log.Follow(ctx, func() time.Duration { return 100 * 365 * 24 * time.Hour })
	}()
	defer func() { stop(); <-done }()

	at := func(n int) time.Time { return time.Unix(1e9+int64(n), 0) }
	const large = 60_000 // two records
	write := func(u *rpki.Update) { rt.Must(t, log.Write(t.Context(), u)) }
	write(rpki.Snapshot("gone", hosts(1, 9), at(0), at(5)))
	write(rpki.Snapshot("a", hosts(large, 1), at(10), at(100)))
	rt.Must(t, client.ProduceSync(t.Context(), records(rpki.Snapshot("a", hosts(large, 2), at(20), at(100)))[0],
		&kgo.Record{Topic: schemas.TopicRPKI, Value: []byte{version + 1}}).FirstErr())
	write(rpki.Snapshot("a", hosts(2, 3), at(30), at(100)))
	write(rpki.Change("a", hosts(2, 3), hosts(2, 4), at(40), at(100)))
	rt.WantDrops(t, env, "unreadable_record:1")

	for _, tc := range []struct {
		horizon int
		origins map[int]uint32 // by time; 0 if it is forgotten
	}{
		{0, map[int]uint32{0: 9, 10: 1, 25: 1, 30: 3, 40: 4}},
		{29, map[int]uint32{0: 0, 29: 1, 40: 4}},
		{45, map[int]uint32{29: 0, 30: 3, 45: 4}},
	} {
		rt.Must(t, log.Trim(t.Context(), at(tc.horizon)))
		table, err := new(OnDemand).Read(t.Context(), env.Kafka, env.Telemetry)
		rt.Must(t, err)
		for n, want := range tc.origins {
			got := table.Covering(netip.MustParsePrefix("10.0.0.0/32"), schemas.At(at(n)))
			if len(got) != int(min(want, 1)) || want != 0 && got[0].AS != want {
				t.Errorf("trimmed to %d, at %d: got %v, want AS%d", tc.horizon, n, got, want)
			}
		}
	}
}

func FuzzJoiner(f *testing.F) {
	f.Add(records(rpki.Snapshot("a", hosts(2, 1), time.Unix(1, 0), time.Unix(2, 0)))[0].Value)
	f.Fuzz(func(t *testing.T, value []byte) {
		var history rpki.History
		if u, _, err := new(joiner).take(&kgo.Record{Value: value}); u != nil && err == nil && history.Apply(u) == nil {
			if got := history.Table().Latest(u.Source); len(got) != len(u.Announced) {
				t.Fatalf("%v gives %v", u, got)
			}
		}
	})
}
