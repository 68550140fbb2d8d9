package cli

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/pipelines/internal/statusreport"
)

func (a *app) forgetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "forget EXPORTER...",
		Short: "Retire exporters, so that they are no longer reported as silent",
		Long: "Retire exporters, by address or name, so that they are no longer reported as silent.\n" +
			"Their stored flows, counters and health are kept. An exporter that sends again is tracked again.",
		Args: cobra.MinimumNArgs(1),
	}
	site := cmd.Flags().String("site", "", "the exporters' `site`, if exporters at several sites have the same address or name")
	cmd.RunE = a.withEnv(func(cmd *cobra.Command, env *stage.Env, args []string) error {
		store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
		if err != nil {
			return err
		}
		defer store.Close()
		known, err := store.KnownExporters(cmd.Context(), time.Time{})
		if err != nil {
			return err
		}
		var overview status.Overview
		if slices.ContainsFunc(args, func(arg string) bool { _, err := netip.ParseAddr(arg); return err != nil }) {
			if overview, err = statusreport.Overview(cmd.Context(), env.Kafka, env.Config); err != nil {
				return fmt.Errorf("cannot look up the exporters' names: %w; give their addresses instead", err)
			}
		}
		var chosen []clickhouse.KnownExporter
		for _, arg := range args {
			if addr, err := netip.ParseAddr(arg); err == nil && !slices.ContainsFunc(known, func(k clickhouse.KnownExporter) bool { return k.ID().Addr == addr.Unmap() }) {
				inFlows, err := store.ExportersInFlows(cmd.Context(), addr)
				if err != nil {
					return err
				}
				known = append(known, inFlows...)
			}
			e, err := findExporter(known, overview.Exporters, arg, *site)
			if err != nil {
				return err
			}
			chosen = append(chosen, e)
		}
		for _, e := range chosen {
			if err := store.Forget(cmd.Context(), &e, time.Now()); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Forgot %s, last heard at %s. It leaves the status within 15 s, unless it is heard again.\n",
				metadata.ExporterSubject(e.ID()), e.LastSeen.UTC().Format(time.RFC3339))
		}
		return nil
	})
	return cmd
}

// findExporter returns the one that has an address, or a name in the status.
func findExporter(known []clickhouse.KnownExporter, named []status.Exporter, text, site string) (found clickhouse.KnownExporter, _ error) {
	addr, _ := netip.ParseAddr(text) // a name gives none
	var matches []string
	for _, k := range known {
		id := k.ID()
		hasName := slices.ContainsFunc(named, func(e status.Exporter) bool {
			return e.Site == id.Site && e.Addr == id.Addr && e.Name != "" && strings.EqualFold(e.Name, text)
		})
		if (hasName || id.Addr == addr.Unmap()) && (site == "" || site == id.Site) {
			found, matches = k, append(matches, fmt.Sprintf("%v at %s", id.Addr, id.Site))
		}
	}
	switch slices.Sort(matches); len(matches) {
	case 0:
		return found, fmt.Errorf("no exporter %q is remembered, so nothing was forgotten; `weir status exporters` lists them", text)
	case 1:
		return found, nil
	}
	return found, usagef("%q could be %s; give its address and --site", text, strings.Join(matches, " or "))
}
