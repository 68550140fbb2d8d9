package registry

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/registry"
)

const settingsSubject = "the core's pushed settings"

// uplink lists an edge's nodes at its core, and brings the core's settings to
// them. Their leases and slots stay with the edge's own registry, so nothing
// that they do depends on the link.
type uplink struct {
	env      *stage.Env
	mesh     *overlay.Node
	core     string
	local    *registry.Client // nil if the site has no registry
	problems *siteProblems
	newest   atomic.Pointer[coreSettings]

	// With a local registry: its history, as last read.
	history []registry.Settings
	// With none: this process, and the settings that it was last given.
	self    edgeNode
	applied *coreSettings
}

func (u *uplink) run(ctx context.Context) error {
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() error { return u.mesh.Consume(ctx, settingsChannel+u.core+"/", u.receiveSettings) })
	g.Go(func() error { return u.sendRosters(ctx) })
	return g.Wait()
}

func (u *uplink) receiveSettings(ctx context.Context, s *overlay.Stream) {
	if s.Site != u.core { // any node can offer any name
		u.env.Log.Warn("ignored settings from a site that is not the core", "node", s.Producer, "site", s.Site, "core", u.core)
		retry.Sleep(ctx, rosterSilence)
		return
	}
	for {
		event, err := receive(ctx, s)
		if err != nil {
			return
		}
		m, err := parseMessage(event)
		u.problems.set("the core's messages", err, "Run the same release here as at the core. The nodes keep the settings that they have.")
		if err == nil && m.Settings != nil {
			u.newest.Store(m.Settings)
		}
	}
}

func (u *uplink) sendRosters(ctx context.Context) error {
	core, err := u.mesh.ProduceFor(nodesChannel+u.core+"/", func(site string) bool { return site == u.core })
	if err != nil {
		return err
	}
	defer core.Close()
	u.self = describe(registry.Node{Registration: registration(u.env)})
	u.self.Instance = rand.Text()
	for retry.Sleep(ctx, syncInterval) {
		gateways := slices.DeleteFunc(core.Consumers(), func(c overlay.Consumer) bool { return c.Room() <= 0 })
		if len(gateways) == 0 && u.newest.Load() == nil {
			continue
		}
		nodes, err := u.sync(ctx)
		if err != nil || len(gateways) == 0 { // Join reports a lost registry
			continue
		}
		event, err := message{Nodes: nodes[:min(len(nodes), maxSiteNodes+1)]}.encode() // one over the limit, so that the core reports it
		if err == nil {
			err = core.SendTo(event, gateways...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sync puts the core's newest settings in force, and returns the site's nodes.
func (u *uplink) sync(ctx context.Context) ([]edgeNode, error) {
	newest := u.newest.Load()
	if u.local == nil {
		u.applyHere(newest)
		return []edgeNode{u.self}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := u.local.List(ctx, 0)
	if err == nil {
		err = u.readHistory(ctx) // after the list, so that it has each version that a node runs
	}
	if err != nil {
		return nil, err
	}
	var pushErr error
	if newest != nil && !hasCopy(u.history, newest) {
		pushErr = u.push(ctx, newest)
	}
	u.problems.set(settingsSubject, pushErr, "The relay stores them in this site's registry, as an admin. The nodes keep the settings that they have.")

	var nodes []edgeNode
	for _, n := range list.Nodes {
		if n.State != registry.Active || n.Group == registryclient.MeshGroup || registryclient.AtEdge(n) {
			continue
		}
		e := describe(n)
		e.Stopped, e.SettingsError = n.Slot == "", n.SettingsError
		if i := slices.IndexFunc(u.history, func(s registry.Settings) bool { return s.Version == n.SettingsVersion }); i >= 0 {
			e.Settings = u.history[i].Upstream
		}
		if errors.Is(pushErr, registry.ErrNotAdmin) {
			e.SettingsError = "its site's relay needs that site's registry.admin_token"
		} else if e.Settings == 0 && n.SettingsVersion != 0 && e.SettingsError == "" && newest != nil {
			e.SettingsError = fmt.Sprintf("it runs version %d of its own site's registry", n.SettingsVersion)
		}
		nodes = append(nodes, e)
	}
	return nodes, nil
}

func describe(n registry.Node) edgeNode {
	return edgeNode{Name: n.Name, Instance: n.Instance, Role: n.Group, Host: n.Host, Address: n.Address, Site: n.Site, Build: n.Build}
}

// readHistory reads the local history again if it has changed.
func (u *uplink) readHistory(ctx context.Context) error {
	_, now, err := u.local.Config(ctx)
	if err != nil || now.Version == 0 && u.history == nil {
		return err
	}
	if n := len(u.history); n == 0 || u.history[n-1].Version != now.Version || !u.history[n-1].Time.Equal(now.Time) {
		u.history, err = u.local.History(ctx)
	}
	return err
}

// hasCopy reports whether a registry's history has a version of the core's settings. Each
// version is copied only once, so a later push at the edge stays in force until the core's
// next.
func hasCopy(history []registry.Settings, s *coreSettings) bool {
	for _, h := range slices.Backward(history) {
		same := bytes.Equal(h.Document, s.Document)
		if same && h.Version == s.Version && h.Time.Equal(s.Time) { // it is the core's own registry
			return true
		}
		if h.Upstream != 0 {
			return same && h.Upstream == s.Version
		}
	}
	return false
}

func (u *uplink) push(ctx context.Context, s *coreSettings) error {
	admin, err := registryclient.DialAdmin(u.env.Config)
	if err != nil {
		return err
	}
	defer admin.Close()
	version, err := admin.PushFrom(ctx, registry.Source{Author: s.Author, Upstream: s.Version}, s.Document)
	if err == nil {
		u.env.Log.Info("stored the core's settings", "core", u.core, "core_version", s.Version, "version", version)
	}
	return registryclient.Explain(err)
}

// applyHere applies the settings to this process. A site with no registry has no way to reach others.
func (u *uplink) applyHere(s *coreSettings) {
	if s == u.applied {
		return
	}
	u.applied = s
	err := applySettings(u.env, registry.Settings{Version: s.Version, Document: s.Document})
	u.problems.set(settingsSubject, err, "Correct them and push again. The node keeps the settings that it had.")
	if err != nil {
		u.self.SettingsError = fmt.Sprintf("version %d: %v", s.Version, err)
	} else {
		u.self.Settings, u.self.SettingsError = s.Version, ""
	}
}
