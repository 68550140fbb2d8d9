package console

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
)

// A console that lacked these services would list no attacks and no accounts, with no error.
func TestStartServesAttacksAndBills(t *testing.T) {
	env := clickhousetest.Env(t, "kafka.brokers="+weirtest.FreeAddress(t), `billing.accounts=[{name: acme, filter: "in_if = 1"}]`)
	clickhousetest.OpenEnv(t, env)
	runner, err := Start(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		ended, end := context.WithCancel(context.Background())
		end()
		_ = runner.Run(ended) // it closes the clients
	})
	f := &fixture{T: t, console: env.Mux}
	if w := f.request("attacks"); w.Code == http.StatusOK || !strings.Contains(w.Body.String(), "Kafka") {
		t.Errorf("with Kafka down, the attacks are %d %s", w.Code, w.Body)
	}
	if f.bills()["acme"] == nil {
		t.Error("the account of the config has no bill")
	}
}
