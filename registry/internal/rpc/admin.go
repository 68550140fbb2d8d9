package rpc

import (
	"context"
	"slices"

	"google.golang.org/grpc/metadata"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

const adminHeader = "weir-admin-token"

// AsAdmin returns a context whose calls carry an admin's token. Only the calls
// that need one should, so that it travels as seldom as it can.
func AsAdmin(ctx context.Context, token string) context.Context {
	if token == "" {
		return ctx
	}
	return metadata.AppendToOutgoingContext(ctx, adminHeader, token)
}

// authorizeAdmin refuses a call that changes the config or pushes settings, unless an admin makes it.
func (o ServerOptions) authorizeAdmin(ctx context.Context, method string) error {
	needsAdmin := method == pb.RegistryService_SetConfig_FullMethodName || method == pb.RegistryService_PushSettings_FullMethodName
	if !needsAdmin || o.IsAdmin == nil || slices.ContainsFunc(metadata.ValueFromIncomingContext(ctx, adminHeader), o.IsAdmin) {
		return nil
	}
	return toStatus(state.Refuse(pb.Reason_REASON_NOT_ADMIN, "only an admin may do this, and the admin's token is missing or wrong"))
}
