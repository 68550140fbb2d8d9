// Package relay copies Kafka topics between sites over the overlay, and keeps
// the overlay's stores in Kafka.
//
// Each exported topic is a channel. An importer joins it with the offsets that
// its own Kafka lacks, and acknowledges records once they are there. So neither
// end keeps anything that matters outside Kafka.
package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/registry"
	"github.com/weirflow/weir/schemas"
)

// EventsTopic is where each relay publishes its own overlay events, as JSON.
const EventsTopic = "$events"

// relay is the running stage.
type relay struct {
	env      *stage.Env
	started  time.Time
	node     *overlay.Node
	client   *kgo.Client // for everything except fetching and importing; nil if the relay only forwards
	masters  map[string]*overlay.Store
	metrics  *metrics
	failures status.Problems          // of the jobs that are being retried
	routes   atomic.Pointer[exporter] // of weir.bmp
	events   chan overlay.Event
	sources  sync.Map // by a source's group, a chan that holds a token while it is imported

	firstFiles  tlsFiles
	credentials atomic.Pointer[overlay.Credentials] // in use; nil without TLS
	presence    presence

	// Both are keyed by the subject of an import's failure.
	failedImports sync.Map // the *overlay.Stream that failed
	refusals      sync.Map // present if the import is not allowed
}

// Configured reports whether the settings put this process in a mesh.
func Configured(c *config.Config) bool {
	discovers := c.Overlay.Discover && len(c.Registry.Addresses) > 0
	return c.Overlay.Listen != "" || len(c.Overlay.Peers) > 0 || discovers && c.Relay.UsesKafka()
}

// Start is the relay stage. The settings must be Configured.
func Start(ctx context.Context, env *stage.Env) (stage.Runner, error) {
	c := env.Config
	settings, files, err := nodeConfig(c)
	if err == nil {
		err = checkSites(c, settings)
	}
	if err != nil {
		return nil, err
	}
	r := &relay{env: env, started: time.Now(), metrics: newMetrics(env), events: make(chan overlay.Event, 1024)}
	r.firstFiles, r.presence.sites, r.presence.neighbours = files, map[string]bool{}, map[string]bool{}
	r.credentials.Store(settings.Credentials)
	settings.Log, settings.OnEvent, settings.OnBatch = env.Log, r.event, r.metrics.observeBatch
	if r.node, err = overlay.Start(settings); err != nil {
		if listening, failed := errors.AsType[*net.OpError](err); failed {
			return nil, stage.ListenError("overlay.listen", c.Overlay.Listen, listening)
		}
		return nil, err
	}
	if err := r.open(ctx); err != nil {
		r.close()
		return nil, err
	}
	r.registerMetrics()
	env.Status.Add(r.report)
	if other := otherSite(c, settings); other != "" {
		env.Log.Warn(other)
	}
	env.Log.Info("relay started", "id", r.node.ID(), "site", settings.Site, "listen", r.node.Addr(),
		"export", c.Relay.Export, "export_to", c.Relay.ExportTo, "import", c.Relay.Import)
	return r, nil
}

// open reaches Kafka and becomes the master of the configured stores.
func (r *relay) open(ctx context.Context) (err error) {
	c := &r.env.Config.Relay
	if !c.UsesKafka() && !r.env.Runs.Kafka {
		return nil
	}
	r.client, err = r.env.Kafka.NewClient(ctx, kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0), kgo.RecordDeliveryTimeout(10*time.Second))
	if err != nil {
		return err
	}
	r.masters = map[string]*overlay.Store{}
	for _, name := range c.Stores {
		log, err := r.openTable(ctx, schemas.TopicStorePrefix+name)
		if err != nil {
			return err
		}
		written, err := r.announceBlank(name, log)
		if err != nil {
			return err
		}
		if r.masters[name], err = r.node.Master(ctx, name, backend{log, written}); err != nil {
			return err
		}
	}
	return nil
}

func (r *relay) close() {
	r.node.Close()
	if r.client != nil {
		r.client.Close()
	}
}

// Run relays until ctx ends. Trouble with one topic or site is reported and
// retried, and never stops the process.
func (r *relay) Run(ctx context.Context) error {
	defer r.close()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return r.publishEvents(ctx) })
	g.Go(func() error { r.refreshStatus(ctx); return nil })
	if r.credentials.Load() != nil {
		g.Go(func() error { r.followCertificate(ctx, r.firstFiles); return nil })
	}
	for _, topic := range r.env.Config.Relay.Export {
		g.Go(func() error {
			return r.keepRunning(ctx, "export of "+topic, func(working func()) error { return r.export(ctx, topic, working) })
		})
	}
	for _, topic := range r.env.Config.Relay.Import {
		g.Go(func() error { return r.node.Consume(ctx, channelPrefix+topic+"/", r.importStream) })
	}
	if r.client != nil {
		g.Go(func() error { return r.mirrorNetworks(ctx) })
		g.Go(func() error { return r.copyStores(ctx) })
	}
	g.Go(func() error { return registry.LinkSites(ctx, r.env, r.node) })
	if r.env.Config.Overlay.Discover && registry.Available(r.env) {
		g.Go(func() error {
			return r.keepRunning(ctx, "finding peers in the registry", func(working func()) error { return r.discover(ctx, working) })
		})
	}
	return g.Wait()
}

var errEnded = errors.New("the job has ended, and starts again")

// keepRunning runs a job again after each failure, until ctx ends. The failure shows in `weir
// status` until the job calls working.
func (r *relay) keepRunning(ctx context.Context, subject string, job func(working func()) error) error {
	retrier := retry.Retrier{Warn: func(error) {}} // fail logs each new failure
	_ = retrier.Do(ctx, func() error {             // it ends only with ctx
		err := job(func() {
			retrier.Moved()
			r.recovered(subject)
		})
		if err != nil && ctx.Err() == nil {
			r.fail(subject, err)
		}
		return cmp.Or(err, errEnded)
	})
	return nil
}

func (r *relay) event(e overlay.Event) {
	r.metrics.events.WithLabelValues(string(e.Kind)).Inc()
	r.presence.note(e)
	select {
	case r.events <- e:
	default: // only `weir overlay events` misses it; the log and the metric have it
	}
}

// refreshStatus keeps the counters and the status up to date, until ctx ends.
func (r *relay) refreshStatus(ctx context.Context) {
	for retry.Sleep(ctx, time.Second) {
		r.metrics.countDrops(r.node.Stats())
		r.forgetWithdrawnImports()
		r.presence.states(r.node) // records each site, so that its loss is noticed even if nothing scraped it before
	}
}

func (r *relay) publishEvents(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case e := <-r.events:
			if (e.Kind == overlay.Discovered || e.Kind == overlay.Unreachable) && !IsVisitor(e.Node) {
				r.env.Log.Info("node "+string(e.Kind), "node", e.Node)
			}
			line, err := json.Marshal(e)
			if err == nil {
				err = r.node.Publish(ctx, EventsTopic, line)
			}
			if err != nil {
				return err
			}
		}
	}
}
