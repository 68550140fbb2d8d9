// Package api holds the exported Go names to the list in promised.txt.
package api
