package follower

import (
	"strings"
	"testing"
	"time"

	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/routes/tracker"
	"github.com/weirflow/weir/schemas"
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

func TestForgettingAnExporterClearsItsRoutersEndedSession(t *testing.T) {
	t.Parallel()
	b, c, now := newBroker(t), rt.Session{Router: rt.Edge}, rt.Now()
	b.Produce(c.Open(now), c.Send(now, rt.About(schemas.PeerUp), rt.Announce("11.0.0.0/8", 2)), c.Close(now))
	f := b.follower()
	for _, tc := range []struct {
		name     string
		site     string
		after    time.Duration
		problems int
	}{
		{"after the session ended", rt.Edge.Site, time.Second, 0},
		{"before the session ended", rt.Edge.Site, -time.Second, 1},
		{"at another site", "ams", time.Second, 1},
	} {
		f.SetForgotten(map[schemas.ExporterID]time.Time{{Site: tc.site, Addr: rt.Edge.Addr}: now.Add(tc.after).Time()})
		if got := rt.ReportOf(f.telemetry).Problems; len(got) != tc.problems {
			t.Errorf("forgotten %s: the problems are %+v, want %d", tc.name, got, tc.problems)
		}
	}
}
