package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/jobs/demo"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

const (
	demoPollInterval = 250 * time.Millisecond

	// Enough flows, from every router, for the ranking to be stable.
	demoReadySQL = `SELECT count() >= 1500 AND uniqExactIf(exporter, in_if_boundary = 'external') >= %d FROM flows WHERE time >= toDateTime(%d)`

	// The views leave out the newest flows, which are all that there are yet. Each port of the demo is sampled at ingress.
	demoTopSQL = `SELECT dst_as, joinGet('as_names', 'name', dst_as) AS name,
	formatReadableDecimalSize(sum(ip_bytes * sampling_rate)) AS traffic, topK(1)(dst_as_path)[1] AS as_path, topK(1)(out_if_provider)[1] AS via
FROM flows WHERE time >= toDateTime(%d) AND direction = 'ingress' AND in_if_boundary = 'external'
GROUP BY dst_as ORDER BY sum(ip_bytes * sampling_rate) DESC LIMIT 10`

	// It has nothing that a shell treats specially between double quotes.
	demoNextSQL = `SELECT out_if_provider, dst_as_path, sum(ip_bytes) AS total FROM traffic_out_1m(since = now() - 900, until = now()) ` +
		`WHERE out_if_connectivity = 'transit' GROUP BY ALL ORDER BY total DESC LIMIT 10`
)

// printDemoReport prints the top destinations once flows are stored, and what to
// try next. Command writes a weir command for the user's shell.
func printDemoReport(ctx context.Context, n *demo.Network, env *stage.Env, store *clickhouse.Store, out io.Writer, command func(args ...string) string) error {
	since := time.Now().Unix()
	if err := store.AddASNames(ctx, n.ASNames); err != nil {
		return err
	}
	for enough := uint8(0); enough == 0; {
		retry.Sleep(ctx, demoPollInterval)
		if err := store.Conn().QueryRow(ctx, fmt.Sprintf(demoReadySQL, len(n.Routers), since)).Scan(&enough); err != nil {
			return err
		}
	}
	var text bytes.Buffer // written at once, so that no log line cuts into it
	fmt.Fprint(&text, "\nSimulated routers are sending BMP, NetFlow v9, IPFIX and sFlow. Top destination ASes so far:\n\n")
	if err := printQuery(ctx, store, &text, output.Table, fmt.Sprintf(demoTopSQL, since)); err != nil {
		return err
	}
	fmt.Fprintf(&text, "\nLeave this running, and try next in another terminal:\n\n  %s\n\n  %s\n  %s\n  %s\n  %s\n\n",
		command("query", demoNextSQL), command("top", "in_if_provider", "src_as"),
		command("route", n.Remotes[0].Prefix.Addr().Next().String()), command("whatif", "--down", demo.OverflowingFailure), command("status"))
	if env.Config.HTTP.Listen != "" {
		fmt.Fprintf(&text, "The console is at %s/\n", env.Config.HTTP.URL())
	}
	fmt.Fprintln(&text, "Ctrl-C stops the demo and deletes its data.")
	_, err := text.WriteTo(out)
	return err
}
