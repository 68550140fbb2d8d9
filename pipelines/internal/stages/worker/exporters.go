package worker

import "github.com/prometheus/client_golang/prometheus"

var (
	exporterLabels = []string{"site", "exporter"}
	exporterFlows  = prometheus.NewDesc("weir_exporter_flows_total", "Flows decoded, by exporter.", exporterLabels, nil)
	exporterMissed = prometheus.NewDesc("weir_exporter_missed_total",
		"Sequence numbers that never arrived: flows or datagrams lost before Weir.", exporterLabels, nil)
	exporterSeen = prometheus.NewDesc("weir_exporter_last_seen_timestamp_seconds",
		"When a collector last heard an exporter. It outlasts restarts, until weir status forget.", exporterLabels, nil)
)

// exporterMetrics gives each exporter of the owned partitions its own series.
type exporterMetrics struct{ *worker }

func (exporterMetrics) Describe(out chan<- *prometheus.Desc) {
	out <- exporterFlows
	out <- exporterMissed
	out <- exporterSeen
}

func (m exporterMetrics) Collect(out chan<- prometheus.Metric) {
	type counts struct{ flows, missed uint64 }
	sums := map[[2]string]counts{} // through two replicators, one exporter can reach two partitions
	for _, e := range m.ownExporters() {
		labels := [2]string{e.Site, e.Addr.String()}
		sums[labels] = counts{sums[labels].flows + e.Flows, sums[labels].missed + e.missed}
		if metric, err := prometheus.NewConstMetric(exporterSeen, prometheus.GaugeValue, float64(e.LastSeen.Unix()), labels[:]...); err == nil && e.remembered {
			out <- metric
		}
	}
	for labels, sum := range sums {
		for desc, n := range map[*prometheus.Desc]uint64{exporterFlows: sum.flows, exporterMissed: sum.missed} {
			metric, err := prometheus.NewConstMetric(desc, prometheus.CounterValue, float64(n), labels[:]...)
			if err == nil { // a site that is not UTF-8 cannot be a label
				out <- metric
			}
		}
	}
}
