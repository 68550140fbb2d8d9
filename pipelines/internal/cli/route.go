package cli

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/internal/timeparse"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/routes/lookingglass"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

type routeFlags struct {
	at, exporter, site, rd, vrf, nextHop string
	imported                             bool
}

func (a *app) routeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "route ADDRESS",
		Short: "Show the routes to an address, and why one wins",
		Long: "Show every route that covers an address, and why a flow would get one and not the others.\n" +
			"The flags describe that flow. Without --exporter and --vrf, a best route is shown for each\n" +
			"router and each VRF. The answer comes from the route history in ClickHouse.",
		Example: "  weir route 203.0.113.9\n  weir route 203.0.113.9 --exporter edge1 --vrf red --at '2026-12-24 03:12'",
		Args:    cobra.ExactArgs(1),
	}
	var flags routeFlags
	cmd.Flags().StringVar(&flags.at, "at", "", "answer for this `time`, such as -2h or '2026-12-24 03:12' (UTC)")
	cmd.Flags().StringVar(&flags.exporter, "exporter", "", "the flow's `exporter`, by name or address; the routes of that router are preferred")
	cmd.Flags().StringVar(&flags.site, "site", "", "the exporter's `site`, if exporters at several sites have the same name or address")
	cmd.Flags().StringVar(&flags.rd, "rd", "", "the route `distinguisher` of the flow's VRF, such as 65000:1")
	cmd.Flags().StringVar(&flags.vrf, "vrf", "", "the `name` of the flow's VRF, or global")
	cmd.Flags().StringVar(&flags.nextHop, "next-hop", "", "the flow's next hop `address`")
	cmd.Flags().BoolVar(&flags.imported, "imported", false, "answer for an imported flow, which can also use the routes of imported captures")
	format := output.Flag(cmd.Flags())
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		query, err := flags.query(args[0])
		if err != nil {
			return usageError{err}
		}
		store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
		if err != nil {
			return err
		}
		defer store.Close()
		answer, err := lookingglass.New(env.Config, store, withVRPs{store, env}.VRPs)(cmd.Context(), query)
		if errors.Is(err, routeview.ErrQuery) {
			return usageError{err}
		} else if err != nil {
			return err
		}
		fmt.Fprintln(cmd.ErrOrStderr(), routeSummary(query, answer))
		return printRoutes(cmd.OutOrStdout(), *format, answer)
	})
	return cmd
}

func (f routeFlags) query(address string) (routeview.Query, error) {
	q := routeview.Query{Imported: f.imported, Site: f.site, RD: f.rd, VRF: strings.TrimSpace(f.vrf)}
	prefix, err := textparse.Prefix(address) // a prefix stands for its first address
	if q.Addr = prefix.Addr(); err != nil {
		return q, fmt.Errorf("%q is not an address, such as 203.0.113.9 or 2001:db8::9", address)
	}
	if f.at != "" {
		if q.At, err = timeparse.Time(f.at, time.Now()); err != nil {
			return q, fmt.Errorf("--at: %w", err)
		}
	}
	q.Exporter, q.ExporterName = routeview.ParseExporter(f.exporter)
	if q.NextHop.UnmarshalText([]byte(strings.TrimSpace(f.nextHop))) != nil {
		return q, fmt.Errorf("--next-hop: %q is not an address", f.nextHop)
	}
	return q, nil
}

func routeSummary(q routeview.Query, a routeview.Answer) string {
	subject := fmt.Sprintf("%v at %s", a.Addr, a.At.Format(time.RFC3339))
	summary := "Routes to " + subject + "."
	switch {
	case len(a.Candidates) == 0:
		summary = "No route covers " + subject + "."
	case !a.Candidates[0].Chosen:
		summary += " This flow would get none of them."
	}
	if len(a.Candidates) > 0 && strings.HasSuffix(a.Candidates[0].Site, schemas.ImportSuffix) {
		summary += " The first is from an imported capture, and serves only imported flows."
	}
	switch {
	case a.Match != "":
		summary += fmt.Sprintf(" The exporter's router is %v, matched by %s.", a.Router, a.Match)
	case q.NamesExporter():
		summary += " The exporter matches no router; rib.aliases can tie it to one."
	}
	return strings.Join(append([]string{summary}, a.Notes...), " ")
}

// routeColumn is a column of `weir route`. The table leaves out the details.
type routeColumn struct {
	name   string
	detail bool
	value  any
}

func routeColumns(c routeview.Candidate, manyWinners, hasRPKI bool) []routeColumn {
	address := func(a netip.Addr, absent string) any {
		if a.IsValid() {
			return a
		}
		return output.Shown{Value: "", Text: absent}
	}
	chosen := output.Shown{Value: c.Chosen, Text: map[bool]string{true: "*"}[c.Chosen]}
	reason, ended := output.Shown{Value: c.Reason, Text: c.Reason}, any(nil)
	switch {
	case !c.SessionEnded.IsZero():
		reason.Text, ended = c.Reason+"; its session ended at "+c.SessionEnded.Format(time.DateTime), c.SessionEnded
	case c.Stale:
		reason.Text += "; from an earlier session"
	}
	return []routeColumn{
		{"chosen", false, chosen}, {"prefix", false, c.Prefix}, {"site", true, c.Site},
		{"router", false, address(c.Router, "MRT")}, {"router_name", true, c.RouterName},
		{"peer_addr", false, address(c.Peer, "")}, {"peer_as", true, c.PeerAS}, {"rib", false, c.RIB}, {"family", true, c.Family},
		{"rd", false, c.RD}, {"path_id", true, c.PathID}, {"next_hop", false, address(c.NextHop, "")},
		{"origin_as", true, c.OriginAS}, {"as_path", false, c.ASPath},
		{"communities", false, c.Communities}, {"large_communities", true, c.LargeCommunities},
		{"local_pref", true, c.LocalPref}, {"med", true, c.MED}, {"stale", true, c.Stale},
		{"since", false, output.Shown{Value: c.Since, Text: c.Since.Format(time.DateTime)}}, {"reason", false, reason},
		{"rejected", true, c.Rejected}, {"route_targets", true, c.RouteTargets}, {"session_ended", true, ended},
		{"chosen_for", !manyWinners, output.Shown{Value: c.ChosenFor, Text: strings.Join(c.ChosenFor, ", ")}},
		{"rpki", !hasRPKI, c.RPKI}, {"vrps", true, c.VRPs},
	}
}

func printRoutes(out io.Writer, format output.Format, a routeview.Answer) error {
	candidates := a.Candidates
	manyWinners := len(a.Winners) > 1 || len(a.Winners) == 1 && a.Winners[0].RD != ""
	hasRPKI := slices.ContainsFunc(candidates, func(c routeview.Candidate) bool { return c.RPKI != "" })
	row := func(c routeview.Candidate) (names []string, values []any) {
		for _, column := range routeColumns(c, manyWinners, hasRPKI) {
			if !column.detail || format != output.Table {
				names, values = append(names, column.name), append(values, column.value)
			}
		}
		return names, values
	}
	if len(candidates) == 0 && format == output.Table {
		return nil
	}
	names, _ := row(routeview.Candidate{})
	w := output.New(out, format, names...)
	for _, c := range candidates {
		_, values := row(c)
		_ = w.Row(values...) // Close reports a failure
	}
	return w.Close()
}
