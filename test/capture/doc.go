// Package capture runs `weir decode` and `weir import` on captures that it builds.
package capture
