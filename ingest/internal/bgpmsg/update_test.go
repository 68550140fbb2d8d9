package bgpmsg

import (
	"strings"
	"testing"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/weirflow/weir/schemas"
)

func TestDecodeTurnsLibraryPanicIntoError(t *testing.T) {
	defer func(original func(bgp.Family, []byte, ...*bgp.MarshallingOption) (bgp.NLRI, error)) {
		nlriFromSlice = original
	}(nlriFromSlice)
	nlriFromSlice = func(bgp.Family, []byte, ...*bgp.MarshallingOption) (bgp.NLRI, error) { panic("out of range") }

	var u Update
	if err := u.Decode([]byte{0, 2, 8, 10, 0, 0}, Encoding{}); err == nil || !strings.Contains(err.Error(), "out of range") {
		t.Errorf("Decode returned %v", err)
	}
	u.Emit(&schemas.RouteUpdate{}, func(u *schemas.RouteUpdate) { t.Errorf("emitted %+v", u) })
	if _, _, err := NextRoute(schemas.IPv4Unicast, []byte{8, 10}); err == nil {
		t.Error("NextRoute returned no error")
	}
}
