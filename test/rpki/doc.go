// Package rpki tests RPKI states, their reports and the spoofing report with the real binary.
package rpki
