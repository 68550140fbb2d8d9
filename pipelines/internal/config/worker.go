package config

import (
	"errors"
	"time"

	"github.com/weirflow/weir/schemas"
)

// Worker sets how flows go from Kafka to ClickHouse.
type Worker struct {
	Group          string        `koanf:"group" doc:"The Kafka consumer group of the workers."`
	BatchRows      int           `koanf:"batch_rows" doc:"A batch is inserted when it has this many flows. A long flow counts once for every two minutes that it lasted."`
	MaxRows        int           `koanf:"max_rows" doc:"The most flows in all of a worker's batches together. With many partitions, each batch gets an equal share."`
	BatchInterval  time.Duration `koanf:"batch_interval" doc:"A smaller batch is inserted when it is this old. A worker with more than four partitions stretches it, but not past 8 s."`
	SessionTimeout time.Duration `koanf:"session_timeout" doc:"How long a silent worker keeps its partitions. With a registry, the worker's lease applies instead."`
	RouteWait      time.Duration `koanf:"route_wait" doc:"The longest that a flow waits for its router's BMP feed to reach the flow's time."`
	WarmupWait     time.Duration `koanf:"warmup_wait" doc:"The longest that flows wait for their exporter's first SNMP or gNMI poll, or for the first table of a new BMP or BGP session."`
	OutputTopic    string        `koanf:"output_topic" doc:"A topic that gets each enriched flow, as JSON. Empty turns it off."`
	OutputOnly     bool          `koanf:"output_only" doc:"Write flows only to worker.output_topic, and use no ClickHouse."`
}

func defaultWorker() Worker {
	return Worker{
		Group:          "weir.enrich",
		BatchRows:      200_000,
		MaxRows:        1_000_000,
		BatchInterval:  7 * time.Second,
		SessionTimeout: 10 * time.Second,
		RouteWait:      5 * time.Second,
		WarmupWait:     10 * time.Second,
	}
}

func (w *Worker) validate() error {
	return errors.Join(
		require(w.Group != "", "worker.group", "must not be empty"),
		require(w.BatchRows >= 1 && w.BatchRows <= 500_000, "worker.batch_rows", "%d must be from 1 to 500000", w.BatchRows),
		positive("worker.max_rows", w.MaxRows),
		positive("worker.batch_interval", w.BatchInterval),
		require(w.SessionTimeout >= time.Second, "worker.session_timeout", "%v must be at least 1s", w.SessionTimeout),
		require(w.RouteWait >= 0, "worker.route_wait", "must not be negative"),
		require(w.WarmupWait >= 0, "worker.warmup_wait", "must not be negative"),
		require(w.OutputTopic == "" || relayedNamePattern.MatchString(w.OutputTopic), "worker.output_topic",
			"%q must be a topic's name, of letters, digits, dots, dashes or underscores", w.OutputTopic),
		require(!w.OutputOnly || w.OutputTopic != "", "worker.output_only", "needs worker.output_topic, or flows would go nowhere"),
		require(!schemas.IsWeirTopic(w.OutputTopic), "worker.output_topic", "Weir uses %s itself; choose another name", w.OutputTopic),
	)
}
