package registry_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/bench/internal/isp"
	"github.com/weirflow/weir/registry"
)

// system is a running server and its clients.
type system struct {
	register func(ctx context.Context, node int) error
	count    func(ctx context.Context) (int, error)
	timings  func(*testing.B) []time.Duration // the server's own; nil for etcd
	stop     func()

	client, server [][]time.Duration // by round
}

func registration(node int) registry.Registration {
	host := fmt.Sprintf("worker-%05d.flows.example.net", node)
	return registry.Registration{
		Name: host + "-enrich", Instance: fmt.Sprintf("%026d", node), Group: "enrich", Host: host,
		Address: fmt.Sprintf("10.0.%d.%d:8080", node>>8, node&255), Site: "ams", Build: "v1.0.0",
	}
}

// startRegistry runs a registry on the embedded Kafka, which syncs each write to disk.
func startRegistry(b *testing.B, inFlight int) *system {
	kafkaAddress, address := weirtest.FreeAddress(b), weirtest.FreeAddress(b)
	kafka := startChild(b, "kafka", kafkaAddress)
	server := startChild(b, "registry", kafkaAddress, address, fmt.Sprint(inFlight))
	var clients [connections]*registry.Client
	for i := range clients {
		client, err := registry.NewClient(registry.ClientOptions{Addresses: []string{address}, Timeout: weirtest.Timeout})
		isp.Must(b, err)
		b.Cleanup(func() { _ = client.Close() })
		_, err = client.List(b.Context(), 0)
		isp.Must(b, err)
		clients[i] = client
	}
	return &system{
		register: func(ctx context.Context, node int) error {
			_, err := clients[node%connections].Register(ctx, registration(node))
			return err
		},
		count: func(ctx context.Context) (int, error) {
			list, err := clients[0].List(ctx, 0)
			return len(list.Nodes), err
		},
		timings: server.timings,
		stop:    func() { server.stop(); kafka.stop() },
	}
}

// startEtcd runs one etcd member with its defaults, which sync each write to disk.
func startEtcd(b *testing.B) *system {
	url, peer := "http://"+weirtest.FreeAddress(b), "http://"+weirtest.FreeAddress(b)
	process := weirtest.Launch(b, exec.Command("etcd", "--name=bench", "--data-dir="+b.TempDir(), "--logger=zap", "--log-level=error",
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=bench="+peer))
	var clients [connections]*clientv3.Client
	for i := range clients {
		client, err := clientv3.New(clientv3.Config{Endpoints: []string{url}})
		isp.Must(b, err)
		b.Cleanup(func() { _ = client.Close() })
		ctx, cancel := context.WithTimeout(b.Context(), weirtest.Timeout)
		_, err = client.Get(ctx, "nodes/")
		cancel()
		isp.Must(b, err)
		clients[i] = client
	}
	return &system{
		register: func(ctx context.Context, node int) error {
			client, r := clients[node%connections], registration(node)
			value, err := json.Marshal(r)
			if err != nil {
				return err
			}
			lease, err := client.Grant(ctx, 7200)
			if err == nil {
				_, err = client.Put(ctx, "nodes/"+r.Name, string(value), clientv3.WithLease(lease.ID))
			}
			return err
		},
		count: func(ctx context.Context) (int, error) {
			res, err := clients[0].Get(ctx, "nodes/", clientv3.WithPrefix(), clientv3.WithCountOnly())
			if err != nil {
				return 0, err
			}
			return int(res.Count), nil
		},
		stop: func() { process.Stop() },
	}
}
