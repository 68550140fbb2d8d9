package snmp

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/schemas"
)

const maxRemembered = 1 << 16

// Communities remembers which of its target's communities each exporter answers to.
// The zero value is ready, and it is safe for concurrent use.
type Communities struct {
	mu       sync.Mutex
	answered map[schemas.ExporterID]config.Secret
}

// Ask calls Poll or Counters with the community that the exporter answers to. After a
// failure, the next call searches for the community again.
func Ask[T any](ctx context.Context, c *Communities, id schemas.ExporterID, target config.SNMPTarget, timeout time.Duration,
	ask func(context.Context, netip.Addr, config.SNMPTarget, time.Duration) (T, error),
) (result T, err error) {
	all := target.AllCommunities()
	if len(all) == 1 {
		target.Community = all[0]
	}
	if len(all) <= 1 {
		return ask(ctx, id.Addr, target, timeout)
	}
	if target.Community = c.recall(id); !slices.Contains(all, target.Community) {
		if target.Community, err = findCommunity(ctx, id.Addr, target, all, timeout); err != nil {
			return result, err
		}
	}
	if result, err = ask(ctx, id.Addr, target, timeout); err != nil && !errors.Is(err, device.ErrTooManyCounted) {
		target.Community = ""
	}
	c.remember(id, target.Community)
	return result, err
}

func (c *Communities) recall(id schemas.ExporterID) config.Secret {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answered[id]
}

func (c *Communities) remember(id schemas.ExporterID, community config.Secret) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.answered == nil || len(c.answered) >= maxRemembered {
		c.answered = map[schemas.ExporterID]config.Secret{}
	}
	c.answered[id] = community
}

// findCommunity returns the first community for which the exporter lists an interface. A wrong one gets no
// answer at all, so each is tried soon after the one before, and does not wait for it to time out.
func findCommunity(ctx context.Context, exporter netip.Addr, target config.SNMPTarget, all []config.Secret, timeout time.Duration) (found config.Secret, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var probes sync.WaitGroup
	var first sync.Once
	errs := make([]error, len(all))
	for i, community := range all {
		target := target
		target.Community = community
		probes.Go(func() {
			if errs[i] = probe(ctx, exporter, target, timeout); errs[i] == nil {
				first.Do(func() { found = community })
				cancel()
			}
		})
		if !retry.Sleep(ctx, timeout/10) {
			break
		}
	}
	if probes.Wait(); found == "" {
		return "", fmt.Errorf("none of the %d communities works; with the first: %w", len(all), errs[0])
	}
	return found, nil
}

func probe(ctx context.Context, exporter netip.Addr, target config.SNMPTarget, timeout time.Duration) error {
	client, disconnect, err := connect(ctx, exporter, target, timeout)
	if err != nil {
		return err
	}
	defer disconnect()
	answer, err := client.GetBulk([]string{interfacesGroup}, 0, 1)
	if err == nil && (len(answer.Variables) == 0 || !strings.HasPrefix(answer.Variables[0].Name, interfacesGroup+".")) {
		return errNoInterface
	}
	return err
}
