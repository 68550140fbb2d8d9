package fetch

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

	"github.com/openconfig/gnmi/proto/gnmi"

	"github.com/weirflow/weir/pipelines/internal/config"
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

func (o *openconfig) add(n *gnmi.Notification) error {
	for _, update := range n.GetUpdate() {
		var at position
		for _, elem := range slices.Concat(n.GetPrefix().GetElem(), update.GetPath().GetElem()) {
			at = at.child(elem.GetName()).keyed(elem.GetKey()["name"], elem.GetKey()["index"])
		}
		var err error
		switch v := update.GetVal().GetValue().(type) {
		case *gnmi.TypedValue_StringVal:
			o.leaf(at, v.StringVal)
		case *gnmi.TypedValue_UintVal:
			o.leaf(at, strconv.FormatUint(v.UintVal, 10))
		case *gnmi.TypedValue_IntVal:
			o.leaf(at, strconv.FormatInt(v.IntVal, 10))
		case *gnmi.TypedValue_JsonVal:
			err = o.addJSON(at, v.JsonVal)
		case *gnmi.TypedValue_JsonIetfVal:
			err = o.addJSON(at, v.JsonIetfVal)
		}
		if err != nil {
			return fmt.Errorf("the JSON at /%s: %w", at.path, err)
		}
		if len(o.ports) > maxInterfaces {
			return errTooManyInterfaces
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
		for name, member := range v {
			o.descend(at.child(name), member)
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
		o.hostname = clean(value)
	case indexPath, subIndexPath:
		index, _ := strconv.ParseUint(value, 10, 32)
		o.port(at.portKey).index = uint32(index)
	case descriptionPath, subDescriptionPath:
		o.port(at.portKey).description = clean(value)
	case portSpeedPath, lagSpeedPath: // an identity such as SPEED_100GB, or Mbit/s
		var speed config.Speed
		if speed.UnmarshalText([]byte(strings.TrimPrefix(withoutModule(value), "SPEED_"))) == nil {
			o.port(at.portKey).speed = uint32(speed)
		}
	}
}

func (o *openconfig) port(key portKey) *port {
	if o.ports == nil {
		o.ports = map[portKey]*port{}
	}
	if o.ports[key] == nil {
		o.ports[key] = &port{}
	}
	return o.ports[key]
}

func (o *openconfig) device() (*Device, error) {
	device := &Device{Name: o.hostname, Interfaces: map[uint32]Interface{}}
	// An interface sorts before its subinterfaces, and keeps an ifIndex that they share.
	keys := slices.SortedFunc(maps.Keys(o.ports), func(a, b portKey) int {
		return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.sub, b.sub))
	})
	for _, key := range keys {
		p, name := o.ports[key], key.name
		if _, taken := device.Interfaces[p.index]; taken || p.index == 0 {
			continue
		}
		if key.sub != "" {
			name += "." + key.sub
		}
		device.Interfaces[p.index] = Interface{clean(name), p.description, o.port(portKey{name: key.name}).speed}
	}
	if len(device.Interfaces) == 0 {
		return nil, errors.New("it answers, but gives no interface's ifindex in OpenConfig")
	}
	return device, nil
}
