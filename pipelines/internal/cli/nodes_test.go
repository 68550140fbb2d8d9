package cli

import (
	"strings"
	"sync"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/registry"
)

func TestNodesShowsNoLagWithoutKafka(t *testing.T) {
	server, err := registry.Listen(registry.ServerOptions{Listen: "127.0.0.1:0", Groups: []string{"enrich"}})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { _ = server.Run(t.Context()) })
	client, err := registry.NewClient(registry.ClientOptions{Addresses: []string{server.Addr()}})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if _, err := client.Register(t.Context(), registry.Registration{Name: "worker", Group: "enrich"}); err != nil {
		t.Fatal(err)
	}

	var out strings.Builder
	args := []string{"nodes", "--format", "json", "--set", "registry.addresses=" + server.Addr(), "--set", "kafka.brokers=" + weirtest.FreeAddress(t)}
	if status := Run(t.Context(), args, nil, &out, t.Output()); status != 0 || !strings.Contains(out.String(), `"partitions":null,"lag":null`) {
		t.Errorf("weir nodes ends with status %d, and prints %s", status, &out)
	}
}
