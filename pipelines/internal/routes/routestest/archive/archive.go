// Package archive gives tests a route history: a Kafka, a ClickHouse database,
// and the writer between them. Their TestMain must call clickhousetest.Main.
//
// It is separate from routestest, which the follower's own tests import.
package archive

import (
	"fmt"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse/clickhousetest"
	"github.com/weirflow/weir/pipelines/internal/routes/follower"
	"github.com/weirflow/weir/pipelines/internal/routes/history"
	rt "github.com/weirflow/weir/pipelines/internal/routes/routestest"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/telemetry"
)

// Archive is a broker and a database.
type Archive struct {
	*rt.Broker
	Env   *stage.Env
	Store *clickhouse.Store
}

// New returns an empty Archive. Each setting is written as key=value.
func New(t *testing.T, sets ...string) *Archive {
	b := rt.NewBroker(t)
	env := clickhousetest.Env(t, append(sets, b.Setting, "worker.batch_interval=20ms")...)
	return &Archive{b, env, clickhousetest.OpenEnv(t, env)}
}

// StartWriter stores the broker's routes in the database, until it is stopped or the test ends.
func (a *Archive) StartWriter() (stop func()) {
	r, err := history.Open(a.T.Context(), a.Env.Kafka, a.Env.Live, telemetry.Discard(), clickhousetest.OpenEnv(a.T, a.Env))
	rt.Must(a.T, err)
	return rt.Run(a.T, r)
}

// Follower returns a Follower that has applied all of the log.
func (a *Archive) Follower() *follower.Follower {
	f, err := follower.New(a.T.Context(), a.Kafka, a.Config, telemetry.Discard())
	rt.Must(a.T, err)
	rt.Run(a.T, f)
	rt.Must(a.T, f.CatchUp(a.T.Context()))
	return f
}

// Await waits until a query gives the wanted rows.
func (a *Archive) Await(sql, want string) {
	a.T.Helper()
	weirtest.Eventually(a.T, func() error {
		if got := clickhousetest.Query(a.T, a.Store, sql); got != want {
			return fmt.Errorf("%s gives %q, want %q", sql, got, want)
		}
		return nil
	})
}
