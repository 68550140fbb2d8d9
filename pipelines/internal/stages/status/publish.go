// Package status publishes a process's report, which statusreport gathers.
package status

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/kafka"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/statusreport"
	"github.com/weirflow/weir/schemas"
)

// Start publishes this process's report, to Kafka and at /statusz. The stage
// runs on without Kafka.
func Start(_ context.Context, env *stage.Env) (stage.Runner, error) {
	client, err := env.Kafka.NewLazyClient(kgo.DefaultProduceTopic(schemas.TopicStatus), kgo.AllowIdempotentProduceCancellation())
	if err != nil {
		return nil, err
	}
	env.Mux.Handle("GET "+statusreport.Path, env.Monitor.Status(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_ = json.NewEncoder(w).Encode(report(env))
	}), env.Config.Console.Insecure))
	publish := func(ctx context.Context, value []byte) error {
		ctx, cancel := context.WithTimeout(ctx, statusreport.Interval)
		defer cancel()
		return kafka.Produce(ctx, client, &kgo.Record{Key: []byte(env.Node), Value: value})
	}
	return stage.RunFunc(func(ctx context.Context) error {
		defer client.Close()
		var denied sync.Once
		for pause := statusreport.Interval / 10; retry.Sleep(ctx, pause); pause = statusreport.Interval {
			value, err := report(env).Marshal()
			if err == nil {
				err = publish(ctx, value)
			}
			if errors.Is(err, kerr.TopicAuthorizationFailed) {
				denied.Do(func() { env.Log.Warn("cannot publish the status", "error", err) })
			} else if err != nil && ctx.Err() == nil {
				env.Log.Debug("could not publish the status", "error", err)
			}
		}
		_ = publish(context.WithoutCancel(ctx), nil) // without it, the report only lingers
		return nil
	}), nil
}

func report(env *stage.Env) *statusreport.Report {
	membership, _ := env.Control.State()
	r := &statusreport.Report{
		Report: status.Report{Version: statusreport.Version, Node: env.Node, Role: env.Role, Site: env.Config.Site, Time: time.Now().UTC()},
		Slot:   membership.Slot,
	}
	env.Status.Fill(&r.Report)
	return r
}
