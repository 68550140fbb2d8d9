// Package relay tests sites that are joined by the overlay, through the real binary, on loopback.
package relay
