// Package registry wires the registry to the stages: it keeps the registry's
// log in Kafka, runs the server, and joins each process to it.
package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
	"github.com/weirflow/weir/registry"
	"github.com/weirflow/weir/schemas"
)

// Serve starts a registry. A failure of its log never stops the process.
//
// A process's group in the registry is its role, and isWorker has a key for
// each. A relay also lists its overlay address, in the group "overlay".
func Serve(env *stage.Env, isWorker map[string]bool) (stage.Runner, error) {
	c := &env.Config.Registry
	if c.Listen == "" {
		return nil, errors.New("registry.listen: must not be empty")
	}
	conf, err := serverTLS(c)
	if err != nil {
		return nil, err
	}
	log, err := NewLog(env)
	if err != nil {
		return nil, err
	}
	evictor := newEvictor(env, log.client)
	isAdmin := adminCheck(env)
	options := registry.ServerOptions{
		Log: log, Listen: c.Listen, Advertise: c.Advertise,
		TLS: conf, Token: string(c.Token), IsAdmin: isAdmin, Insecure: c.Insecure,
		Groups: groups(isWorker),
		LastID: uint32(c.MaxNodes), Epoch: c.Epoch, Failover: c.Failover,
		Logger: env.Log, Observe: observer(env),
		OnExpire: func(n registry.Node) {
			if isWorker[n.Group] && n.Slot != "" {
				evictor.expired(n)
			}
		},
	}
	// The name is not registry.name, because two live servers could be given the same one. The
	// second would then take over at once, while the first still answers reads.
	if isStandalone(env) {
		options.Name = "embedded"
	}
	server, err := registry.Listen(options)
	if err != nil {
		log.Close()
		if errors.Is(err, registry.ErrExposed) {
			return nil, fmt.Errorf("registry.listen: %w; set registry.token, registry.tls or registry.insecure", err)
		}
		return nil, stage.ListenError("registry.listen", c.Listen, err)
	}
	report(env, server)
	withdraw := announceSecret(env)
	return stage.RunFunc(func(ctx context.Context) error {
		defer log.Close()
		defer withdraw()
		var wg sync.WaitGroup
		defer wg.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		wg.Go(func() { evictor.run(ctx) })
		return server.Run(ctx)
	}), nil
}

// groups gives the nodes of edge sites groups of their own, so that they take no slot of this site's.
func groups(isWorker map[string]bool) (all []string) {
	for _, role := range slices.Sorted(maps.Keys(isWorker)) {
		all = append(all, role, registryclient.EdgeGroup(role))
	}
	return append(all, registryclient.MeshGroup)
}

// serverTLS asks callers for a certificate from the CA, unless a token identifies them.
func serverTLS(c *config.Registry) (*tls.Config, error) {
	conf, err := c.TLS.Client()
	switch {
	case err != nil:
		return nil, fmt.Errorf("registry.tls.%w", err)
	case conf == nil:
		return nil, nil
	case len(conf.Certificates) == 0:
		return nil, errors.New("registry.tls: a registry needs cert_file and key_file to serve TLS")
	case conf.RootCAs != nil && c.Token == "":
		conf.ClientAuth, conf.ClientCAs = tls.RequireAndVerifyClientCert, conf.RootCAs
	}
	return conf, nil
}

func observer(env *stage.Env) func(method, code string, took time.Duration) {
	seconds := promauto.With(env.Metrics).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "weir_registry_request_seconds",
		Help:    "How long the registry took to answer, by method and gRPC status code.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 7),
	}, []string{"method", "code"})
	return func(method, code string, took time.Duration) {
		seconds.WithLabelValues(method, code).Observe(took.Seconds())
	}
}

func report(env *stage.Env, server *registry.Server) {
	env.NewGaugeFunc("weir_registry_leader", "1 if this registry leads.", func() float64 { return telemetry.OneIf(server.Status().Leading) })
	env.NewGaugeFunc("weir_registry_term", "The registry's term. It rises with each change of leader.",
		func() float64 { return float64(server.Status().Term) })
	env.NewGaugeFunc("weir_registry_nodes", "Active nodes.", func() float64 { return float64(server.Status().Nodes) })
	env.NewGaugeFunc("weir_registry_pending", "Requests and watches that the registry holds.",
		func() float64 { return float64(server.Status().Pending) })
	env.Status.Add(func(r *status.Report) {
		if err := server.Status().Fault; err != nil {
			r.AddProblem("registry "+server.Addr(), "Its log is failing: "+err.Error(),
				"Check Kafka and the topic "+schemas.TopicRegistry+". Running workers carry on meanwhile.")
		}
	})
}
