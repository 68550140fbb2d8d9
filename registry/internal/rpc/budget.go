package rpc

import (
	"context"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

const (
	// The broker's limit on waiting requests bounds the memory of those up to this size.
	smallRequestBytes = 4 << 10
	largeRequestsRoom = 64 << 20
)

// budget bounds the bytes of the large requests that are being handled. It never
// refuses a small one, so renewals get through a flood of configs.
func budget(bytes int64) grpc.UnaryServerInterceptor {
	room := semaphore.NewWeighted(bytes)
	return func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		message, _ := req.(proto.Message)
		if size := int64(proto.Size(message)); size > smallRequestBytes {
			if !room.TryAcquire(size) {
				return nil, state.Refuse(pb.Reason_REASON_OVERLOADED, "the registry has %d bytes of requests waiting; try again", bytes)
			}
			defer room.Release(size)
		}
		return handler(ctx, req)
	}
}
