package gnmi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	pb "github.com/openconfig/gnmi/proto/gnmi"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
	"github.com/weirflow/weir/schemas"
)

// openconfig gathers a device from gNMI updates. Routers send single leaves, or
// JSON for any container above them, so both are brought down to leaves.
type openconfig struct {
	hostname string
	ports    map[portKey]*port
}

// portKey names an interface, or with sub one of its subinterfaces.
type portKey struct{ name, sub string }

type port struct {
	index, speed uint32
	description  string

	counters     schemas.CounterValues
	totalPackets [2]uint64 // in and out
	packetParts  [2][3]uint64
}

// position is a path without its keys, and the keys that matter.
type position struct {
	path string
	portKey
}

func withoutModule(name string) string { return name[strings.IndexByte(name, ':')+1:] }

func (p position) child(name string) position {
	p.path = strings.TrimPrefix(p.path+"/"+withoutModule(name), "/")
	return p
}

// keyed notes the keys of a list's item.
func (p position) keyed(name, index string) position {
	if strings.HasSuffix(p.path, "/interface") {
		p.name = cmp.Or(name, p.name)
	} else if strings.HasSuffix(p.path, "/subinterface") {
		p.sub = cmp.Or(index, p.sub)
	}
	return p
}

func (o *openconfig) add(n *pb.Notification) error {
	for _, update := range n.GetUpdate() {
		var at position
		for _, elem := range slices.Concat(n.GetPrefix().GetElem(), update.GetPath().GetElem()) {
			at = at.child(elem.GetName()).keyed(elem.GetKey()["name"], elem.GetKey()["index"])
		}
		var err error
		switch v := update.GetVal().GetValue().(type) {
		case *pb.TypedValue_StringVal:
			o.leaf(at, v.StringVal)
		case *pb.TypedValue_UintVal:
			o.leaf(at, strconv.FormatUint(v.UintVal, 10))
		case *pb.TypedValue_IntVal:
			o.leaf(at, strconv.FormatInt(v.IntVal, 10))
		case *pb.TypedValue_JsonVal:
			err = o.addJSON(at, v.JsonVal)
		case *pb.TypedValue_JsonIetfVal:
			err = o.addJSON(at, v.JsonIetfVal)
		}
		if err != nil {
			return fmt.Errorf("the JSON at /%s: %w", at.path, err)
		}
		if len(o.ports) > device.MaxInterfaces {
			return device.ErrTooManyInterfaces
		}
	}
	return nil
}

func (o *openconfig) addJSON(at position, text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	o.descend(at, value)
	return err
}

func (o *openconfig) descend(at position, value any) {
	switch v := value.(type) {
	case map[string]any:
		at = at.keyed(jsonText(v["name"]), jsonText(v["index"]))
		for name, child := range v {
			o.descend(at.child(name), child)
		}
	case []any:
		for _, item := range v {
			o.descend(at, item)
		}
	default:
		o.leaf(at, jsonText(v))
	}
}

func jsonText(value any) string {
	if number, ok := value.(json.Number); ok {
		return number.String()
	}
	text, _ := value.(string)
	return text
}

func (o *openconfig) leaf(at position, value string) {
	if container := path.Dir(at.path); container == countersPath || container == subCountersPath {
		o.port(at.portKey).counter(path.Base(at.path), value)
	}
	switch at.path {
	case operStatusPath:
		o.port(at.portKey).counters.Down = !slices.Contains([]string{"UP", "UNKNOWN"}, withoutModule(value))
	case hostnamePath:
		o.hostname = device.Clean(value)
	case indexPath, subIndexPath:
		index, _ := strconv.ParseUint(value, 10, 32)
		o.port(at.portKey).index = uint32(index)
	case descriptionPath, subDescriptionPath:
		o.port(at.portKey).description = device.Clean(value)
	case portSpeedPath, lagSpeedPath: // an identity such as SPEED_100GB, or Mbit/s
		var speed config.Speed
		if speed.UnmarshalText([]byte(strings.TrimPrefix(withoutModule(value), "SPEED_"))) == nil {
			o.port(at.portKey).speed = uint32(speed)
		}
	}
}

func (o *openconfig) port(key portKey) *port {
	key = portKey{device.Clean(key.name), device.Clean(key.sub)}
	if o.ports == nil {
		o.ports = map[portKey]*port{}
	}
	if o.ports[key] == nil {
		o.ports[key] = &port{}
	}
	return o.ports[key]
}

// indexed yields each port that has an ifIndex, by its name, and with its parent's speed.
func (o *openconfig) indexed() iter.Seq2[string, port] {
	// An interface sorts before its subinterfaces, and keeps an ifIndex that they share.
	keys := slices.SortedFunc(maps.Keys(o.ports), func(a, b portKey) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.sub, b.sub))
	})
	return func(yield func(string, port) bool) {
		taken := map[uint32]bool{0: true}
		for _, key := range keys {
			p, name := *o.ports[key], key.name
			if taken[p.index] {
				continue
			}
			if key.sub != "" {
				name += "." + key.sub
			}
			if taken[p.index], p.speed = true, o.port(portKey{name: key.name}).speed; !yield(device.Clean(name), p) {
				return
			}
		}
	}
}

func (o *openconfig) device() (*device.Device, error) {
	found := &device.Device{Name: o.hostname, Interfaces: map[uint32]device.Interface{}}
	for name, p := range o.indexed() {
		found.Interfaces[p.index] = device.Interface{Name: name, Description: p.description, Speed: p.speed}
	}
	if len(found.Interfaces) == 0 {
		return nil, errors.New("it answers, but gives no interface's ifindex in OpenConfig")
	}
	return found, nil
}
