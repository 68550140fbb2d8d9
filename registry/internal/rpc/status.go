package rpc

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/state"
)

var codeOf = map[pb.Reason]codes.Code{
	pb.Reason_REASON_INVALID:     codes.InvalidArgument,
	pb.Reason_REASON_NOT_FOUND:   codes.NotFound,
	pb.Reason_REASON_BANNED:      codes.PermissionDenied,
	pb.Reason_REASON_NOT_ADMIN:   codes.PermissionDenied,
	pb.Reason_REASON_NAME_IN_USE: codes.AlreadyExists,
	pb.Reason_REASON_NO_FREE_ID:  codes.ResourceExhausted,
	pb.Reason_REASON_OVERLOADED:  codes.Unavailable,
	pb.Reason_REASON_CONFLICT:    codes.Aborted,
	pb.Reason_REASON_UNAVAILABLE: codes.Unavailable,
}

// toStatus gives a broker's error its gRPC form.
func toStatus(err error) error {
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	r, ok := errors.AsType[*state.Refusal](err)
	if !ok {
		return err
	}
	s, err := status.New(codeOf[r.Reason], r.Text).WithDetails(&pb.Refusal{Reason: r.Reason, Leader: r.Leader})
	if err != nil {
		return err
	}
	return s.Err()
}

// RefusalOf returns the detail of a call's error. It is nil if gRPC itself gave the error.
func RefusalOf(err error) *pb.Refusal {
	for _, detail := range status.Convert(err).Details() {
		if r, ok := detail.(*pb.Refusal); ok {
			return r
		}
	}
	return nil
}

// Retryable reports whether the same call may succeed later or elsewhere.
func Retryable(err error) bool {
	code := status.Code(err)
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
}
