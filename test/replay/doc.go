// Package replay tests `weir replay` beside a running `weir up`.
package replay
