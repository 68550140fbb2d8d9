package telemetry

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

// NewCounter registers a counter.
func (t *Telemetry) NewCounter(name, help string) prometheus.Counter {
	return promauto.With(t.Metrics).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

// NewCounterVec registers a counter with labels.
func (t *Telemetry) NewCounterVec(name, help string, labels ...string) *prometheus.CounterVec {
	return promauto.With(t.Metrics).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

// NewGauge registers a gauge.
func (t *Telemetry) NewGauge(name, help string) prometheus.Gauge {
	return promauto.With(t.Metrics).NewGauge(prometheus.GaugeOpts{Name: name, Help: help})
}

// NewGaugeVec registers a gauge with labels.
func (t *Telemetry) NewGaugeVec(name, help string, labels ...string) *prometheus.GaugeVec {
	return promauto.With(t.Metrics).NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

// NewGaugeFunc registers a gauge that is read at each scrape.
func (t *Telemetry) NewGaugeFunc(name, help string, value func() float64) {
	promauto.With(t.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
}

// OneIf is the value of a gauge that says yes or no.
func OneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
