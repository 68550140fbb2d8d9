package config

import (
	"github.com/weirflow/weir/internal/routeview"
	"github.com/weirflow/weir/schemas"
)

// RD is a route distinguisher, written like 65000:1 or 192.0.2.1:1.
type RD struct{ schemas.RD }

// MarshalText writes the distinguisher.
func (rd RD) MarshalText() ([]byte, error) { return []byte(rd.String()), nil }

// UnmarshalText reads a distinguisher.
func (rd *RD) UnmarshalText(text []byte) (err error) {
	rd.RD, err = routeview.ParseRD(string(text))
	return err
}
