package collect

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// lingeringClient has the collector's client's timing: a batch for each partition that has records.
type lingeringClient struct {
	*pacer
	mu      sync.Mutex
	since   map[int]time.Time // by partition
	batches int
	longest time.Duration
}

func (c *lingeringClient) produce(partition int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, waiting := c.since[partition]; !waiting {
		c.since[partition] = time.Now()
	}
	c.noteRecord()
}

func (c *lingeringClient) flush(after time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for partition, since := range c.since {
		if waited := time.Since(since); waited >= after {
			c.batches, c.longest = c.batches+1, max(c.longest, waited)
			c.OnProduceBatchWritten(kgo.BrokerMetadata{}, "", 0, kgo.ProduceBatchMetrics{})
			delete(c.since, partition)
		}
	}
}

func TestPacerLingersOnlyAsLongAsTheBatchesNeed(t *testing.T) {
	const step, seconds = 10 * time.Millisecond, 1200
	for _, c := range []struct {
		name             string
		partitions, each int // steps
		longest          time.Duration
	}{
		{"four partitions, once a second", 4, 100, linger},
		{"one partition, without a pause", 1, 1, 150 * time.Millisecond},
		{"four partitions, without a pause", 4, 1, embeddedLinger},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := &lingeringClient{pacer: newPacer(), since: map[int]time.Time{}}
				ctx, stop := context.WithCancel(t.Context())
				var running sync.WaitGroup
				running.Go(func() { client.run(ctx, func() { client.flush(0) }) })
				for i := range int(seconds * time.Second / step) {
					for partition := 0; partition < c.partitions && i%c.each == 0; partition++ {
						client.produce(partition)
					}
					time.Sleep(step)
					client.flush(embeddedLinger)
				}
				stop()
				running.Wait()
				if allowed := savedBatches + batchRate*seconds*101/100; client.batches > allowed || client.longest > c.longest {
					t.Errorf("%d batches (at most %d), and a wait of %v (at most %v)", client.batches, allowed, client.longest, c.longest)
				}
			})
		})
	}
}
