package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// GNMIModel says where a kind of router keeps its name and interfaces.
type GNMIModel struct {
	Name       string           `koanf:"name" doc:"Its name, which a target gives as its model."`
	Origin     string           `koanf:"origin" doc:"The origin of its paths, if the router needs one."`
	Hostname   GNMIPath         `koanf:"hostname" doc:"The path of the router's name."`
	Interfaces []GNMIInterfaces `koanf:"interfaces" doc:"Its lists of interfaces. Leaves belong to one interface if their paths' keys have the same values."`
}

// GNMIInterfaces is the paths of one list of interfaces.
type GNMIInterfaces struct {
	Index       GNMIPath   `koanf:"index" doc:"The path of the ifIndex that flows carry, such as /ports/port[id]/ifindex."`
	Name        GNMIPath   `koanf:"name" doc:"The path of the name. Empty joins the values of the keys with dots."`
	Description GNMIPath   `koanf:"description" doc:"The path of the description."`
	Speed       []GNMIPath `koanf:"speed" doc:"Paths of the speed. An interface with none has that of its parent in an earlier list."`
	SpeedUnit   string     `koanf:"speed_unit" doc:"The unit of a speed that is a bare number: bps, kbps, mbps or gbps. Empty means mbps."`
	Parent      GNMIPath   `koanf:"parent" doc:"The path of the parent's name, up to any colon. Empty means the interface with all keys but the last."`
	Counters    GNMIPath   `koanf:"counters" doc:"The path of the container that has in-octets, out-octets and the other counters."`
	Status      GNMIPath   `koanf:"status" doc:"The path of the operational status."`
}

// GNMIPath is a path as gNMI's tools write it. A list's key is given as [name] or
// [name=*], or with the one value that it must have.
type GNMIPath string

// GNMIElem is one step of a GNMIPath.
type GNMIElem struct {
	Name string
	Keys map[string]string // "*" stands for any value
}

var (
	gnmiElem = regexp.MustCompile(`^/([\w.:-]+)((?:\[[\w.:-]+(?:=[^\]]+)?\])*)`)
	gnmiKey  = regexp.MustCompile(`\[([^=\]]+)=?([^\]]*)\]`)
)

// Elems splits the path. It fails for one that UnmarshalText refuses.
func (p GNMIPath) Elems() (elems []GNMIElem, err error) {
	for rest := strings.TrimSuffix("/"+strings.TrimPrefix(string(p), "/"), "/"); rest != ""; {
		parts := gnmiElem.FindStringSubmatch(rest)
		if parts == nil {
			return nil, fmt.Errorf("%q is not a path, such as /interface[name]/ifindex; the fault is at %q", string(p), rest)
		}
		elem := GNMIElem{parts[1], map[string]string{}}
		for _, key := range gnmiKey.FindAllStringSubmatch(parts[2], -1) {
			if elem.Keys[key[1]] = key[2]; key[2] == "" {
				elem.Keys[key[1]] = "*"
			}
		}
		elems, rest = append(elems, elem), rest[len(parts[0]):]
	}
	return elems, nil
}

// UnmarshalText reads a path.
func (p *GNMIPath) UnmarshalText(text []byte) error {
	*p = GNMIPath(text)
	_, err := p.Elems()
	return err
}

// GNMISpeedUnits gives each value of speed_unit in Mbit/s.
var GNMISpeedUnits = map[string]float64{"": 1, "bps": 1e-6, "kbps": 1e-3, "mbps": 1, "gbps": 1e3}

// BuiltInGNMIModels names the models that package gnmi has.
var BuiltInGNMIModels = []string{"openconfig", "srlinux", "sros", "sros-global"}

func (g *GNMI) modelNames() []string {
	names := slices.Clone(BuiltInGNMIModels)
	for _, m := range g.Models {
		names = append(names, m.Name)
	}
	return names
}

func (g *GNMI) validateModels() error {
	names := slices.Clone(BuiltInGNMIModels)
	return each("enrich.gnmi.models", g.Models, func(m *GNMIModel, key string) error {
		m.Name = strings.ToLower(m.Name)
		taken := slices.Contains(names, m.Name)
		names = append(names, m.Name)
		return errors.Join(
			require(m.Name != "", key, "give the model a name"),
			require(!taken, key+".name", "%q is the name of another model; choose a new one", m.Name),
			require(len(m.Interfaces) > 0, key, "give the paths of its interfaces"),
			each(key+".interfaces", m.Interfaces, func(i *GNMIInterfaces, key string) error {
				return errors.Join(
					require(strings.Trim(string(i.Index), "/") != "", key, "give the path of the index"),
					optionalOneOf(key+".speed_unit", &i.SpeedUnit, "bps", "kbps", "mbps", "gbps"),
				)
			}),
		)
	})
}
