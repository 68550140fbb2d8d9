package rpc

import (
	"context"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weirflow/weir/registry/internal/pb"
)

func TestBudgetIsSharedByLargeRequests(t *testing.T) {
	intercept := budget(3 * smallRequestBytes)
	// call makes a request, and runs meanwhile while it is being handled.
	call := func(size int, meanwhile func()) pb.Reason {
		_, err := intercept(t.Context(), wrapperspb.String(strings.Repeat("x", size)), nil, func(context.Context, any) (any, error) {
			meanwhile()
			return nil, nil
		})
		return RefusalOf(toStatus(err)).GetReason()
	}
	const large = 2 * smallRequestBytes
	var second, small pb.Reason
	first := call(large, func() { second, small = call(large, func() {}), call(100, func() {}) })
	if after := call(large, func() {}); first != 0 || second != pb.Reason_REASON_OVERLOADED || small != 0 || after != 0 {
		t.Errorf("first %v, a second beside it %v, a small one beside it %v, one afterwards %v", first, second, small, after)
	}
}
