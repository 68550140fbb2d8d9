package gnmi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	pb "github.com/openconfig/gnmi/proto/gnmi"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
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
	switch at.path {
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

func (o *openconfig) device() (*device.Device, error) {
	found := &device.Device{Name: o.hostname, Interfaces: map[uint32]device.Interface{}}
	// An interface sorts before its subinterfaces, and keeps an ifIndex that they share.
	keys := slices.SortedFunc(maps.Keys(o.ports), func(a, b portKey) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.sub, b.sub))
	})
	for _, key := range keys {
		p, name := o.ports[key], key.name
		if _, taken := found.Interfaces[p.index]; taken || p.index == 0 {
			continue
		}
		if key.sub != "" {
			name += "." + key.sub
		}
		found.Interfaces[p.index] = device.Interface{Name: device.Clean(name), Description: p.description, Speed: o.port(portKey{name: key.name}).speed}
	}
	if len(found.Interfaces) == 0 {
		return nil, errors.New("it answers, but gives no interface's ifindex in OpenConfig")
	}
	return found, nil
}
