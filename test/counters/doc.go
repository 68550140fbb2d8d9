// Package counters tests interface counters, exporters' health and their comparison with flows, on the real binary.
package counters
