package console

import (
	"math"
	"net/url"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/schemas"
)

func TestRangeThatEndsNowHasThePresentSecond(t *testing.T) {
	const received = 10*time.Minute + 20*time.Second + 100*time.Millisecond
	f := newFixture(t, []schemas.Flow{flow(received, 1000, nil)})
	engine := &query.Engine{Database: f.store, Columns: f.store.Columns(), Oldest: f.store.Oldest}
	r := request.New("top", request.Top, url.Values{"by": {"dst_addr"}}, engine.Columns, start.Add(received+time.Millisecond))
	answer, err := engine.Top(t.Context(), r.Top(), r.Now)
	if err != nil {
		t.Fatal(err)
	}
	if bits := float64(answer.Total) * float64(answer.KnownSeconds); math.Round(bits) != 8000 {
		t.Errorf("the flow's 8,000 bits give %v bit/s for %d seconds", answer.Total, answer.KnownSeconds)
	}
}
