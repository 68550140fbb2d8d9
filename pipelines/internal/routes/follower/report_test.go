package follower

import (
	"strings"
	"testing"
	"time"

	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
)

func TestProblemSaysWhetherAClosedSessionsRoutesAreStillUsed(t *testing.T) {
	v := routerView{session: &tracker.Session{Phase: tracker.PhaseClosed, Watermark: rt.At(0)}}
	v.ID = rt.Edge
	for second, want := range map[int]string{59: "are used until", 61: "have not been used since"} {
		if got, _ := v.problem(time.Minute, rt.At(second)); !strings.Contains(got, want) {
			t.Errorf("%d s after the session ended: %q, want %q", second, got, want)
		}
	}
}
