package overlay_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weirflow/weir/overlay"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A message crosses a node that only forwards.
func Example() {
	ctx := context.Background()
	hub, err := overlay.Start(overlay.Config{ID: "hub", Listen: "127.0.0.1:0"})
	check(err)
	defer hub.Close()
	edge, err := overlay.Start(overlay.Config{ID: "edge", Peers: []string{hub.Addr()}})
	check(err)
	defer edge.Close()
	core, err := overlay.Start(overlay.Config{ID: "core", Peers: []string{hub.Addr()}})
	check(err)
	defer core.Close()

	lines := make(chan string, 1)
	_, err = core.Subscribe("alarms/", func(m overlay.Message) {
		lines <- fmt.Sprintf("%s from %s: %s", m.Topic, m.Source, m.Payload)
	})
	check(err)

	check(edge.AwaitSubscribers(ctx, "alarms/power", 1))
	check(edge.Publish(ctx, "alarms/power", []byte("on battery")))
	fmt.Println(<-lines)
	fmt.Println(edge.Paths("edge")["core"][0].Hops)
	// Output:
	// alarms/power from edge: on battery
	// [hub core]
}

func ExampleNode_Produce() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	core, err := overlay.Start(overlay.Config{ID: "core", Listen: "127.0.0.1:0"})
	check(err)
	defer core.Close()
	edge, err := overlay.Start(overlay.Config{ID: "edge", Peers: []string{core.Addr()}})
	check(err)
	defer edge.Close()

	go func() {
		_ = core.Consume(ctx, "logs/", func(ctx context.Context, s *overlay.Stream) {
			for {
				events, err := s.Receive(ctx) // which acknowledges the events before
				if err != nil {
					return
				}
				for _, event := range events {
					fmt.Printf("%s: %s\n", s.Channel, event)
				}
			}
		})
	}()

	producer, err := edge.Produce("logs/edge")
	check(err)
	defer producer.Close()
	check(producer.AwaitConsumers(ctx, 1))
	check(producer.Send(ctx, []byte("first")))
	check(producer.Send(ctx, []byte("second")))
	check(producer.Flush(ctx))
	// Output:
	// logs/edge: first
	// logs/edge: second
}

func ExampleNode_Clone() {
	ctx := context.Background()
	core, err := overlay.Start(overlay.Config{ID: "core", Listen: "127.0.0.1:0"})
	check(err)
	defer core.Close()
	edge, err := overlay.Start(overlay.Config{ID: "edge", Peers: []string{core.Addr()}})
	check(err)
	defer edge.Close()

	master, err := core.Master(ctx, "counts", nil)
	check(err)
	check(master.Put(ctx, "visits", overlay.Counter(40), 0))

	clone, err := edge.Clone("counts")
	check(err)
	check(clone.Add(ctx, "visits", overlay.Counter(2), 0))
	value, _, err := clone.Get(ctx, "visits")
	check(err)
	fmt.Println(value.Any())
	// Output: 42
}
