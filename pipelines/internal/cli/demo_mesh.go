package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/jobs/demo"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/stages/relay"
)

const (
	linkUpTime   = 15 * time.Second
	linkDownTime = 10 * time.Second
)

func serveDemoEdge(ctx context.Context, site *stage.Env, routers stage.Starter) error {
	return serveAllInOne(ctx, site, []string{"collect", "relay"}, routers)
}

// startLinkFailures returns the stage that cuts and restores the link in turn, and prints what follows.
func startLinkFailures(mesh *demo.Mesh, sites int, out io.Writer, command func(args ...string) string) stage.Starter {
	return demo.StoreStage(func(ctx context.Context, env *stage.Env, store *clickhouse.Store) error {
		if !retry.Sleep(ctx, linkUpTime) {
			return nil
		}
		peers := "overlay.peers=" + mesh.Address()
		_, core := mesh.Link()
		fmt.Fprintf(out, "\nThe routers are at %d sites, which relay to %s. One link now fails and heals in turn. Watch it with:\n\n  %s\n  %s\n\n",
			sites, core, command("overlay", "paths", "--set", peers), command("overlay", "events", "--set", peers))
		return cycleLink(ctx, mesh, env, store, out)
	})
}

func cycleLink(ctx context.Context, mesh *demo.Mesh, env *stage.Env, store *clickhouse.Store, out io.Writer) error {
	visit, err := relay.Join(ctx, env.Config, time.Minute, nil)
	if err != nil {
		return err
	}
	defer visit.Close()
	edge, core := mesh.Link()
	for cut := true; ; cut = !cut {
		what, period := "heals", linkUpTime
		if mesh.SetLinkDown(cut); cut {
			what, period = "fails", linkDownTime
		}
		began := time.Now()
		fmt.Fprintf(out, "%s  The link %s-%s %s.\n", began.Format(time.TimeOnly), edge, core, what)
		if !retry.Sleep(ctx, period) {
			return nil
		}
		way := "has no path, and its Kafka keeps the flows"
		if paths := visit.Paths(edge)[core]; len(paths) > 0 {
			way = "sends over " + edge + " > " + strings.Join(paths[0].Hops, " > ")
		}
		var flows uint64
		query := fmt.Sprintf("SELECT count() FROM flows WHERE site = '%s' AND time >= toDateTime(%d)", edge, began.Unix())
		if err := store.Conn().QueryRow(ctx, query).Scan(&flows); err != nil {
			return err
		}
		fmt.Fprintf(out, "%s  %s %s; %s has stored %d of its flows since.\n", time.Now().Format(time.TimeOnly), edge, way, core, flows)
	}
}
