// Package burst tests the collector against one busy exporter.
package burst
