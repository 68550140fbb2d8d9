package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/status"
)

// statusSection is one list of an overview.
type statusSection struct {
	name, title string
	empty       string // what a table says in place of no rows
	columns     []string
	rows        func(*status.Overview) [][]any
}

var statusSections = []statusSection{
	{
		"exporters", "Exporters", "None yet. Point NetFlow, IPFIX or sFlow at an address in collect.flow_listen.",
		[]string{"site", "address", "name", "protocol", "flows", "sampling_rate", "sampling_source", "missed", "malformed", "router", "last_seen"},
		func(o *status.Overview) [][]any {
			return rowsOf(o.Exporters, func(e status.Exporter) []any {
				return []any{e.Site, e.Addr, e.Name, e.Protocol, e.Flows, e.SamplingRate, e.SamplingSource, e.Missed, e.Malformed, e.Router, ago(e.LastSeen)}
			})
		},
	},
	{
		"routers", "BMP sessions", "None yet. Point BMP at collect.bmp_listen, set collect.bgp_listen for plain BGP, or load a table with `weir import`.",
		[]string{"site", "address", "name", "state", "since", "peers", "routes", "skipped"},
		func(o *status.Overview) [][]any {
			return rowsOf(o.Routers, func(r status.Router) []any {
				return []any{r.Site, r.Addr, r.Name, r.State, ago(r.Since), r.Peers, r.Routes, r.Skipped}
			})
		},
	},
	{
		"partitions", "Lag, in datagrams", "Unknown.",
		[]string{"partition", "node", "lag"},
		func(o *status.Overview) [][]any {
			return rowsOf(o.Partitions, func(p status.Partition) []any { return []any{p.Partition, p.Node, p.Lag} })
		},
	},
	{
		"nodes", "Processes", "None is running.",
		[]string{"name", "role", "site", "last_seen"},
		func(o *status.Overview) [][]any {
			return rowsOf(o.Nodes, func(n status.Node) []any { return []any{n.Name, n.Role, n.Site, ago(n.LastSeen)} })
		},
	},
	{
		"drops", "Drops, since each process started", "None.",
		[]string{"stage", "reason", "count", "advice"},
		func(o *status.Overview) [][]any {
			return rowsOf(o.Drops, func(d status.Drop) []any { return []any{d.Stage, d.Reason, d.Count, d.Advice} })
		},
	},
	{
		"problems", "Problems", "None.",
		[]string{"subject", "what", "advice"},
		func(o *status.Overview) [][]any {
			return rowsOf(o.Problems, func(p status.Problem) []any { return []any{p.Subject, p.What, p.Advice} })
		},
	},
}

func rowsOf[T any](items []T, row func(T) []any) [][]any {
	all := make([][]any, len(items))
	for i, item := range items {
		all[i] = row(item)
	}
	return all
}

func ago(t time.Time) output.Shown { return output.Shown{Value: t, Text: humanize.Time(t)} }

// statusSectionNames names the lists of an overview.
func statusSectionNames() []string {
	var names []string
	for _, s := range statusSections {
		names = append(names, s.name)
	}
	return names
}

// printStatus writes a whole overview: as one object in JSON, and otherwise list by
// list, with an empty line between them.
func printStatus(out io.Writer, format output.Format, o *status.Overview) error {
	if format == output.JSON {
		return json.NewEncoder(out).Encode(o)
	}
	for i, s := range statusSections {
		if i > 0 {
			fmt.Fprintln(out)
		}
		if format == output.Table {
			fmt.Fprintf(out, "%s:\n", s.title)
		}
		if err := s.print(out, format, o, format == output.Table); err != nil {
			return err
		}
	}
	if format == output.Table && o.WhyUnknown("exporters") == "" {
		printSetup(out, o.NextStep())
	}
	return nil
}

func printSetup(out io.Writer, next status.Step) {
	if next.Number == 0 {
		fmt.Fprintf(out, "\nSetup is done:\n%s\n", next.What)
		return
	}
	fmt.Fprintf(out, "\nSetup, step %d of %d:\n%s\n%s\n", next.Number, status.SetupSteps, output.Escape(next.What), next.Advice)
}

// A summary shows only the first rows of a longer list.
const longestList, summaryRows = 40, 10

func (s *statusSection) print(out io.Writer, format output.Format, o *status.Overview, summarize bool) error {
	all, unknown := s.rows(o), o.WhyUnknown(s.name)
	switch {
	case format != output.Table:
	case len(all) == 0 && unknown != "":
		_, err := fmt.Fprintf(out, "Unknown, because %s.\n", unknown)
		return err
	case len(all) == 0:
		_, err := fmt.Fprintln(out, s.empty)
		return err
	case s.name == "problems":
		printProblems(out, o.Problems, summarize)
		return nil
	case unknown != "":
		fmt.Fprintf(out, "Some may be missing, because %s.\n", unknown)
	}
	if summarize && len(all) > longestList && s.name != "drops" { // each drop is of another kind
		worst, totals := worstFirst(*o)
		fmt.Fprintf(out, "%s in all%s. `weir status %s` lists more than these %d.\n", humanize.Comma(int64(len(all))), totals[s.name], s.name, summaryRows)
		all = s.rows(&worst)[:summaryRows]
	}
	w := output.New(out, format, s.columns...)
	for _, row := range all {
		_ = w.Row(row...) // Close reports it
	}
	return w.Close()
}

// printProblems writes sentences, which are too long for columns.
func printProblems(out io.Writer, all []status.Problem, summarize bool) {
	shown := all
	if summarize {
		shown = status.Summarize(all)
		shown = shown[:min(len(shown), longestList)]
	}
	for _, p := range shown {
		fmt.Fprintf(out, "- %s: %s\n  %s\n", output.Escape(p.Subject), output.Escape(p.What), output.Escape(p.Advice))
	}
	if len(shown) < len(all) {
		fmt.Fprintf(out, "`weir status problems` lists all %s.\n", humanize.Comma(int64(len(all))))
	}
}

// worstFirst sorts the rows that matter most to the top, and sums each list up.
func worstFirst(o status.Overview) (sorted status.Overview, totals map[string]string) {
	o.Exporters = slices.SortedStableFunc(slices.Values(o.Exporters), func(a, b status.Exporter) int { return cmp.Compare(b.Flows, a.Flows) })
	o.Routers = slices.SortedStableFunc(slices.Values(o.Routers), func(a, b status.Router) int { return cmp.Compare(a.State, b.State) }) // down, incomplete, up
	o.Partitions = slices.SortedStableFunc(slices.Values(o.Partitions), func(a, b status.Partition) int { return cmp.Compare(b.Lag, a.Lag) })
	var flows, up, lag int64
	for _, e := range o.Exporters {
		flows += int64(e.Flows)
	}
	for _, r := range o.Routers {
		if r.State == "up" {
			up++
		}
	}
	for _, p := range o.Partitions {
		lag += p.Lag
	}
	return o, map[string]string{
		"exporters":  ", with " + humanize.Comma(flows) + " flows; the busiest come first",
		"routers":    ", of which " + humanize.Comma(up) + " are up; the others come first",
		"partitions": ", with a lag of " + humanize.Comma(lag) + "; the largest comes first",
	}
}
