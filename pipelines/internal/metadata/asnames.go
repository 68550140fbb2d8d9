package metadata

import (
	"context"
	"maps"
	"time"

	"github.com/weirflow/weir/internal/asnames"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/netlist"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

// asNamesInterval is as often as the public lists change.
const asNamesInterval = 24 * time.Hour

func asNameJobs(c *config.Enrich) []*job {
	if c.ASNamesURL == "" {
		return nil
	}
	return []*job{{
		key: sourceKey(kindASNames, c.ASNamesURL), interval: asNamesInterval,
		fetch: func(ctx context.Context) (any, error) { return netlist.FetchASNames(ctx, c.ASNamesURL) },
		failure: status.Problem{
			Subject: "AS names",
			What:    "The list cannot be fetched, so the names stay as they are: ",
			Advice:  "Check the server, and enrich.as_names_url.",
		},
	}}
}

func (m *Service) receiveASNames(key string, decode func(any) error) error {
	var names map[uint32]string
	if err := decode(&names); err != nil {
		return err
	}
	m.fetched.asNames.Store(key, names)
	m.fetched.asNamesChanged.Store(true)
	return nil
}

// mergeASNames combines the names from GeoIP, the URL and the file. It leaves out the
// well-known names, because storing them would replace those that a user has put in the table.
func (m *Service) mergeASNames(c *config.Enrich) {
	names := map[uint32]string{}
	if geo := m.files.geo.value; geo != nil {
		maps.Insert(names, geo.ASNames())
	}
	if fetched, found := m.fetched.asNames.Load(sourceKey(kindASNames, c.ASNamesURL)); found {
		maps.Copy(names, fetched.(map[uint32]string))
	}
	maps.Copy(names, m.files.asNames.value)
	m.asNames.Store(&names)
}

// ASName returns the name of an AS, or nothing.
func (m *Service) ASName(as uint32) string {
	if names := m.asNames.Load(); names != nil && (*names)[as] != "" {
		return (*names)[as]
	}
	return asnames.WellKnown[as]
}

// ExportASNames gives store the names of AS numbers, at once and whenever they
// change, until ctx ends. It retries after a failure, and returns nil.
func (m *Service) ExportASNames(ctx context.Context, store func(context.Context, map[uint32]string) error) error {
	var stored *map[uint32]string
	warn := retry.Occasionally()
	for wait := time.Duration(0); retry.Sleep(ctx, wait); {
		names := m.asNames.Load()
		if wait = time.Second; names == stored || len(*names) == 0 {
			continue
		}
		if err := store(ctx, *names); err == nil {
			stored = names
		} else if wait = retryAfter; ctx.Err() == nil {
			warn.Do(func() { m.telemetry.Log.Warn("cannot store the names of AS numbers; trying again", "error", err) })
		}
	}
	return nil
}
