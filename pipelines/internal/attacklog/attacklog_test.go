package attacklog

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/kafka/statelog"
	"github.com/weirflow/weir/schemas"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newTopic(t *testing.T) statelog.Topic {
	fake, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(fake.Close)
	c := config.Default()
	c.Kafka.Brokers = fake.ListenAddrs()
	topic := statelog.Topic{Kafka: kafka.Cluster{Config: &c.Kafka, ClientID: "test"}, Log: slog.New(slog.DiscardHandler), Name: schemas.TopicAttacks}
	topic.Client, err = topic.Kafka.NewClient(t.Context())
	must(t, err)
	t.Cleanup(topic.Client.Close)
	must(t, topic.Create(t.Context()))
	return topic
}

func claim(t *testing.T, topic statelog.Topic) *Writer {
	r := NewReader(topic)
	var following sync.WaitGroup
	following.Go(func() { r.Follow(t.Context()) })
	t.Cleanup(following.Wait)
	w, err := r.Claim(t.Context())
	must(t, err)
	return w
}

func ids(t *testing.T, r *Reader) (list string) {
	must(t, r.CatchUp(t.Context()))
	for _, a := range r.List() {
		list += a.ID
	}
	return list
}

func TestWriterThatWasReplacedChangesNothing(t *testing.T) {
	topic := newTopic(t)
	old := claim(t, topic)
	must(t, old.Save(t.Context(), &attack.Attack{ID: "a", State: attack.Ended}))
	next := claim(t, topic)
	must(t, next.Save(t.Context(), &attack.Attack{ID: "b"}))
	if next.Attacks()["a"] == nil {
		t.Error("the next writer lacks the first one's attack")
	}
	for _, err := range []error{old.Save(t.Context(), &attack.Attack{ID: "c"}), old.Trim(t.Context(), time.Now())} {
		if !errors.Is(err, ErrReplaced) {
			t.Errorf("the replaced writer got %v", err)
		}
	}
	if got := ids(t, NewReader(topic)); got != "ab" {
		t.Errorf("got %q", got)
	}
}

func TestTrimErasesOldAttacksAndShortensTheTopic(t *testing.T) {
	topic, now := newTopic(t), time.Now()
	w, paused := claim(t, topic), NewReader(topic)
	must(t, w.Save(t.Context(),
		&attack.Attack{ID: "a", State: attack.Ended, Updated: now.Add(-2 * time.Hour)},
		&attack.Attack{ID: "b", State: attack.Active, Updated: now.Add(-2 * time.Hour)}))
	if got := ids(t, paused); got != "ab" {
		t.Errorf("at first, got %q", got)
	}
	must(t, w.Trim(t.Context(), now.Add(-time.Hour)))
	for range 100 {
		must(t, w.Save(t.Context(), &attack.Attack{ID: "c", State: attack.Ended, Updated: now, Network: strings.Repeat("x", slack/50)}))
	}
	must(t, w.Trim(t.Context(), now.Add(-time.Hour)))
	span, err := topic.Span(t.Context())
	must(t, err)
	if behind, fresh := ids(t, paused), ids(t, NewReader(topic)); behind != "bc" || fresh != "bc" || span.End-span.Start > 3 {
		t.Errorf("got %q and %q from the records %v", behind, fresh, span)
	}
}
