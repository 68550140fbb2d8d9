package registry

import (
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weirflow/weir/registry/internal/pb"
	"github.com/weirflow/weir/registry/internal/rpc"
)

// The kinds of error that a Client returns. Test for them with errors.Is.
var (
	ErrInvalid         = errors.New("invalid request")
	ErrNotFound        = errors.New("no such active node")
	ErrBanned          = errors.New("banned")
	ErrNameInUse       = errors.New("node name in use")
	ErrNoFreeID        = errors.New("no free node id") // until one is removed
	ErrUnauthenticated = errors.New("wrong credentials")
	ErrNotAdmin        = errors.New("not an admin")
	// ErrUnavailable means that no leader answered before the context ended. The
	// call may have taken effect, and is safe to repeat.
	ErrUnavailable = errors.New("registry unavailable")
)

// ErrExposed is Listen's refusal of an address that anyone could call.
var ErrExposed = errors.New("an address beyond loopback needs a token or mutual TLS")

var errConflict = errors.New("the config has changed")

var kinds = map[codes.Code]error{
	codes.InvalidArgument:   ErrInvalid,
	codes.ResourceExhausted: ErrInvalid, // an oversized request
	codes.NotFound:          ErrNotFound,
	codes.PermissionDenied:  ErrBanned,
	codes.AlreadyExists:     ErrNameInUse,
	codes.Unauthenticated:   ErrUnauthenticated,
	codes.Aborted:           errConflict,
}

// callError has the server's message, and one of the kinds above.
type callError struct {
	kind error
	text string
}

func (e *callError) Error() string { return e.text }
func (e *callError) Unwrap() error { return e.kind }

func errorOf(s *rpc.Server, err error) error {
	st := status.Convert(err)
	switch {
	case rpc.Retryable(err):
		return &callError{ErrUnavailable, "no answer from the registry at " + s.Address + ": " + st.Message()}
	case rpc.RefusalOf(err).GetReason() == pb.Reason_REASON_NO_FREE_ID:
		return &callError{ErrNoFreeID, st.Message()}
	case rpc.RefusalOf(err).GetReason() == pb.Reason_REASON_NOT_ADMIN:
		return &callError{ErrNotAdmin, st.Message()}
	}
	return &callError{kinds[st.Code()], st.Message()}
}
