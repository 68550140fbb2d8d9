package group

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/kafka"
)

func TestRunRefusesSessionBelowBrokersMinimum(t *testing.T) {
	broker := must(kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.GroupMinSessionTimeout(6*time.Second)))
	defer broker.Close()
	conf := config.Default()
	conf.Kafka.Brokers = broker.ListenAddrs()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	err := Run(ctx, kafka.Cluster{Config: &conf.Kafka}, slog.New(slog.DiscardHandler), Group{Name: "g", Topic: "t", Session: 2 * time.Second})
	if err == nil || !strings.Contains(err.Error(), "worker.session_timeout") {
		t.Errorf("the member ends with %v", err)
	}
}

func TestParseCommit(t *testing.T) {
	id := []byte("0123456789abcdef")
	second := Commit{Topic: id, Log: id, Offset: 5, Until: 9}.metadata()
	for _, tc := range []struct {
		name, metadata string
		at             int64
		version        int
	}{
		{"the first format", `{"weir":1,"topic":"MDEyMzQ1Njc4OWFiY2RlZg==","until":9}`, 5, 1},
		{"the second", second, 5, 2},
		{"an offset that a tool has moved", second, 3, 0},
		{"another program's", "consumer-1", 5, 0},
		{"a later format", `{"weir":3,"until":"x"}`, 5, 3},
	} {
		c := parseCommit(kadm.Offset{At: tc.at, Metadata: tc.metadata})
		ours := tc.version == 1 || tc.version == 2
		if c.Version != tc.version || c.Offset != tc.at || ours && (c.Until != 9 || string(c.Log) != string(id)) {
			t.Errorf("%s gives %+v", tc.name, c)
		}
	}
}
