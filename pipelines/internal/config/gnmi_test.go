package config

import (
	"strings"
	"testing"
)

func FuzzGNMIPath(f *testing.F) {
	f.Add("/a:b/c[d][e=f/g]/h")
	f.Fuzz(func(t *testing.T, text string) {
		if elems, err := GNMIPath(text).Elems(); err == nil && len(elems) > 1+strings.Count(text, "/") {
			t.Errorf("it has %d elements", len(elems))
		}
	})
}
