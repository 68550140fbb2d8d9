package lookingglass

import (
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/routeview"
)

func TestCheckQuerySaysWhyATimeIsTooEarly(t *testing.T) {
	for keep, want := range map[time.Duration]string{0: "after the start of 1970", time.Hour: "the route history starts at"} {
		_, err := checkQuery(keep, &routeview.Query{Addr: netip.MustParseAddr("192.0.2.1"), At: time.Unix(-1, 0)})
		if !errors.Is(err, routeview.ErrQuery) || !strings.Contains(err.Error(), want) {
			t.Errorf("with a retention of %v: got %v, want %q", keep, err, want)
		}
	}
}
