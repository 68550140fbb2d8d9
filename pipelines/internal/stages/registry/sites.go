package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// Two channels connect an edge to its core. Each name ends with the core's site. Neither can
// carry a ban or a push to the core, and no token crosses them.
const (
	nodesChannel    = "$registry/nodes/"    // an edge offers the list of its nodes
	settingsChannel = "$registry/settings/" // a core offers its pushed settings

	messageFormat = 1
	syncInterval  = time.Second
	callTimeout   = 3 * time.Second
)

// message is an event of either channel.
type message struct {
	Format   int           `json:"format"`
	Nodes    []edgeNode    `json:"nodes,omitempty"` // all of the edge's
	Settings *coreSettings `json:"settings,omitempty"`
}

// edgeNode is what an edge says about one of its processes.
type edgeNode struct {
	Name          string `json:"name"`
	Instance      string `json:"instance"`
	Role          string `json:"role"`
	Host          string `json:"host"`
	Address       string `json:"address"`
	Site          string `json:"site"`
	Build         string `json:"build"`
	Stopped       bool   `json:"stopped"`
	Settings      uint64 `json:"settings"` // the core's version that it runs
	SettingsError string `json:"settings_error"`
}

// coreSettings is the version in force at the core.
type coreSettings struct {
	Version  uint64    `json:"version"`
	Time     time.Time `json:"time"`
	Author   string    `json:"author"`
	Document []byte    `json:"document"`
}

func (m message) encode() ([]byte, error) {
	m.Format = messageFormat
	return json.Marshal(m)
}

func parseMessage(event []byte) (m message, err error) {
	if err = json.Unmarshal(event, &m); err == nil && m.Format != messageFormat {
		err = fmt.Errorf("its message has format %d, and this release reads %d", m.Format, messageFormat)
	}
	return m, err
}

// receive waits for a stream's newest message. Each replaces those before it.
func receive(ctx context.Context, s *overlay.Stream) ([]byte, error) {
	events, err := s.Receive(ctx)
	if err != nil {
		return nil, err
	}
	return events[len(events)-1], nil
}

// coreOf returns the site whose registry the site own follows, or nothing.
func coreOf(c *config.Config, own string) (core string) {
	switch upstreams := c.Relay.Upstreams(own); {
	case c.Registry.Core != "":
		core = c.Registry.Core
	case c.Relay.IsCore(own):
	case slices.Contains(upstreams, config.CoreSite):
		core = config.CoreSite
	case len(upstreams) == 1:
		core = upstreams[0]
	}
	if core == own {
		return ""
	}
	return core
}

// LinkSites is a relay's part in the registry, until ctx ends. It lists other
// sites' nodes in this site's registry, if there is one, and this site's in its core's.
func LinkSites(ctx context.Context, env *stage.Env, mesh *overlay.Node) error {
	problems := &siteProblems{env: env}
	env.Status.Add(problems.Report)
	site := mesh.Site(mesh.ID())
	up := &uplink{env: env, mesh: mesh, core: coreOf(env.Config, site), problems: problems}
	g, ctx := errgroup.WithContext(ctx)
	if Available(env) {
		client, err := registryclient.Dial(&env.Config.Registry)
		if err != nil {
			return err
		}
		defer client.Close()
		up.local = client
		g.Go(func() error { return newGateway(mesh, client, problems).run(ctx) })
	}
	if up.core != "" {
		g.Go(func() error { return up.run(ctx) })
	}
	return g.Wait()
}

// siteProblems shows failures between an edge and its core in `weir status`, and logs each once.
type siteProblems struct {
	status.Problems
	env *stage.Env
}

// set clears the subject's problem if err is nil.
func (p *siteProblems) set(subject string, err error, advice string) {
	if err == nil {
		p.Set(subject)
	} else if len(p.Set(subject, status.Problem{Subject: subject, What: "They cannot be synchronised: " + err.Error() + ".", Advice: advice})) > 0 {
		p.env.Log.Warn("cannot synchronise "+subject, "error", err)
	}
}
