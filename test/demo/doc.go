// Package demo runs `weir demo` as a new user would.
package demo
