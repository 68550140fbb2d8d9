package registry

import (
	"context"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/rpc"
)

// Push stores a document of up to 512 KiB for every joined node, and returns
// its version. An equal document keeps the version that it has.
func (c *Client) Push(ctx context.Context, document []byte) (uint64, error) {
	return c.PushFrom(ctx, Source{}, document)
}

// PushFrom is like Push, and notes the document's source in the history. A copy
// of another upstream version is a new version, even if the documents are equal.
func (c *Client) PushFrom(ctx context.Context, source Source, document []byte) (uint64, error) {
	res, err := call(rpc.AsAdmin(ctx, c.adminToken), c, api.PushSettings, &pb.PushSettingsRequest{
		Document: document, Source: &pb.Source{Author: source.Author, Restores: source.Restores, Upstream: source.Upstream},
	})
	return res.GetVersion(), err
}

// History returns the settings in force, last, and up to 50 versions or 2 MiB before them.
func (c *Client) History(ctx context.Context) ([]Settings, error) {
	res, err := call(ctx, c, api.ListSettings, &pb.ListSettingsRequest{})
	var history []Settings
	for _, s := range res.GetSettings() {
		history = append(history, settingsOf(s))
	}
	return history, err
}

// ReportSettings tells the registry a node's SettingsVersion and SettingsError.
// Join does that itself for a member that has OnSettings.
func (c *Client) ReportSettings(ctx context.Context, n Node) error {
	running := &pb.Subscription{Version: n.SettingsVersion, Error: oneLine(n.SettingsError)}
	_, err := call(ctx, c, api.UpdateSubscription, &pb.UpdateSubscriptionRequest{Grant: n.grant(), Subscription: running})
	return err
}
