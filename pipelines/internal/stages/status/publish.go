// Package status gathers the state of a whole deployment. Each process writes
// its status.Report to a Kafka topic, so a reader needs no list of processes.
package status

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

const (
	reportVersion  = 1
	reportInterval = 3 * time.Second
	// reportLife is how long a silent process still counts as running.
	reportLife = 5 * reportInterval
	reportPath = "/statusz"
)

// Start publishes this process's report, to Kafka and at /statusz. The stage
// runs on without Kafka.
//
// A record's key is the node and its value is the report as gzipped JSON. A
// process that stops cleanly writes a last record with no value.
func Start(_ context.Context, env *stage.Env) (stage.Runner, error) {
	client, err := env.Kafka.NewLazyClient(kgo.DefaultProduceTopic(schemas.TopicStatus), kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return nil, err
	}
	env.Mux.HandleFunc("GET "+reportPath, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_ = json.NewEncoder(w).Encode(report(env))
	})
	publish := func(ctx context.Context, value []byte) error {
		ctx, cancel := context.WithTimeout(ctx, reportInterval)
		defer cancel()
		return client.ProduceSync(ctx, &kgo.Record{Key: []byte(env.Node), Value: value}).FirstErr()
	}
	return stage.RunFunc(func(ctx context.Context) error {
		defer client.Close()
		for pause := reportInterval / 10; retry.Sleep(ctx, pause); pause = reportInterval {
			value, err := pack(report(env))
			if err == nil {
				err = publish(ctx, value)
			}
			if err != nil && ctx.Err() == nil {
				env.Log.Debug("could not publish the status", "error", err)
			}
		}
		_ = publish(context.WithoutCancel(ctx), nil) // without it, the report only lingers
		return nil
	}), nil
}

// published is what a process says of itself.
type published struct {
	status.Report
	Slot string `json:"slot,omitempty"` // its static identity in the workers' group
}

func report(env *stage.Env) *published {
	member, _ := env.Member.State()
	r := &published{
		Report: status.Report{Version: reportVersion, Node: env.Node, Role: env.Role, Site: env.Config.Site, Time: time.Now().UTC()},
		Slot:   member.Slot,
	}
	env.Status.Fill(&r.Report)
	return r
}

func pack(r *published) ([]byte, error) {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	err := errors.Join(json.NewEncoder(z).Encode(r), z.Close())
	return b.Bytes(), err
}
