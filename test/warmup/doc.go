// Package warmup tests flows that arrive before an exporter's first poll or a router's first table.
package warmup
