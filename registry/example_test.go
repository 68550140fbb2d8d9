package registry_test

import (
	"context"
	"fmt"
	"log"
	"sync"

	"github.com/weirflow/weir/registry"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A process joins a registry and learns its slot.
func Example() {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	server, err := registry.Listen(registry.ServerOptions{Listen: "127.0.0.1:0", Groups: []string{"probe"}})
	check(err)
	running.Go(func() { check(server.Run(ctx)) })

	client, err := registry.NewClient(registry.ClientOptions{Addresses: []string{server.Addr()}})
	check(err)
	defer client.Close()

	joined, leave := context.WithCancel(ctx)
	defer leave()
	var self registry.Node
	check(client.Join(joined, registry.Member{
		Registration: registry.Registration{Name: "ams-1", Group: "probe"},
		OnStanding: func(s registry.Standing) {
			self = s.Node
			leave() // a real process stays, and Join renews its lease
		},
	}))
	fmt.Println(self.Name, "is node", self.ID, "in slot", self.Slot)
	// Output: ams-1 is node 1 in slot probe-0
}
