package gnmi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	pb "github.com/openconfig/gnmi/proto/gnmi"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
	"github.com/weirflow/weir/schemas"
)

// tree gathers a device from gNMI updates. Routers send single leaves, or
// JSON for any container above them, so both are brought down to leaves.
type tree struct {
	// By a path without its keys:
	keys     map[string]map[string]string // of a list, as in config.GNMIElem
	leaves   map[string][]func(at position, value string)
	counters map[string]int // the list of interfaces whose container it is

	hostname string
	ports    map[portKey]*port
}

// portKey names an interface by its list in the model, and by the values of its keys.
type portKey struct {
	list int
	keys string // each after a keyMark
}

const keyMark = "\x00"

type port struct {
	index, speed              uint32
	name, description, parent string

	counters     schemas.CounterValues
	totalPackets [2]uint64 // in and out
	packetParts  [2][3]uint64
}

// position is a path without its keys, and their values.
type position struct {
	path, keys string
	keyed      bool // the last element has had its keys
}

func newTree(m *config.GNMIModel) *tree {
	t := &tree{keys: map[string]map[string]string{}, leaves: map[string][]func(position, string){}, counters: map[string]int{}, ports: map[portKey]*port{}}
	t.leaves[t.declare(m.Hostname)] = []func(position, string){func(_ position, value string) { t.hostname = device.Clean(value) }}
	for n, list := range m.Interfaces {
		on := func(p config.GNMIPath, set func(*port, string)) {
			name := t.declare(p)
			t.leaves[name] = append(t.leaves[name], func(at position, value string) { set(t.port(n, at), value) })
		}
		on(list.Index, func(p *port, value string) {
			index, _ := strconv.ParseUint(value, 10, 32)
			p.index = uint32(index)
		})
		on(list.Name, func(p *port, value string) { p.name = device.Clean(value) })
		on(list.Description, func(p *port, value string) { p.description = device.Clean(value) })
		on(list.Parent, func(p *port, value string) { p.parent, _, _ = strings.Cut(device.Clean(value), ":") })
		on(list.Status, func(p *port, value string) {
			p.counters.Down = !slices.Contains([]string{"up", "unknown"}, strings.ToLower(withoutModule(value)))
		})
		for _, speed := range list.Speed {
			on(speed, func(p *port, value string) { p.speed = cmp.Or(speedOf(value, list.SpeedUnit), p.speed) })
		}
		t.counters[t.declare(list.Counters)] = n
	}
	delete(t.leaves, "") // of the paths that the model leaves out
	return t
}

// declare notes a path's keys, and returns it without them.
func (t *tree) declare(p config.GNMIPath) string {
	var at position
	elems, _ := p.Elems() // the config has checked it
	for _, elem := range elems {
		if at = at.child(elem.Name); len(elem.Keys) > 0 {
			t.keys[at.path] = elem.Keys
		}
	}
	return at.path
}

// speedOf reads a number in a unit, or a name such as SPEED_100GB or 100G. It returns Mbit/s, or 0.
func speedOf(value, unit string) uint32 {
	if n, err := strconv.ParseUint(value, 10, 64); err == nil {
		return uint32(min(math.Round(float64(n)*config.GNMISpeedUnits[unit]), math.MaxUint32))
	}
	var speed config.Speed
	_ = speed.UnmarshalText([]byte(strings.TrimPrefix(withoutModule(value), "SPEED_")))
	return uint32(speed)
}

func withoutModule(name string) string { return name[strings.IndexByte(name, ':')+1:] }

func (p position) child(name string) position {
	return position{path: p.path + "/" + withoutModule(name), keys: p.keys}
}

// enter takes the keys of a list's item. It reports false for an item that the model's paths leave out.
func (t *tree) enter(at position, keys map[string]string) (_ position, wanted bool) {
	names := slices.Sorted(maps.Keys(keys))
	for _, name := range names {
		if only := t.keys[at.path][name]; only != "" && only != "*" && only != keys[name] {
			return at, false
		}
		if keys[name] != "" {
			at.keys, at.keyed = at.keys+keyMark+device.Clean(keys[name]), true
		}
	}
	for _, name := range names { // a key is a leaf too
		t.leaf(at.child(name), keys[name])
	}
	return at, true
}

func (t *tree) add(n *pb.Notification) error {
	for _, update := range n.GetUpdate() {
		at, wanted := position{}, true
		for _, elem := range slices.Concat(n.GetPrefix().GetElem(), update.GetPath().GetElem()) {
			if wanted {
				at, wanted = t.enter(at.child(elem.GetName()), elem.GetKey())
			}
		}
		if !wanted {
			continue
		}
		var err error
		switch v := update.GetVal().GetValue().(type) {
		case *pb.TypedValue_StringVal:
			t.leaf(at, v.StringVal)
		case *pb.TypedValue_UintVal:
			t.leaf(at, strconv.FormatUint(v.UintVal, 10))
		case *pb.TypedValue_IntVal:
			t.leaf(at, strconv.FormatInt(v.IntVal, 10))
		case *pb.TypedValue_JsonVal:
			err = t.addJSON(at, v.JsonVal)
		case *pb.TypedValue_JsonIetfVal:
			err = t.addJSON(at, v.JsonIetfVal)
		}
		if err != nil {
			return fmt.Errorf("the JSON at %s: %w", at.path, err)
		}
		if len(t.ports) > device.MaxInterfaces {
			return device.ErrTooManyInterfaces
		}
	}
	return nil
}

func (t *tree) addJSON(at position, text []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	err := decoder.Decode(&value)
	t.descend(at, value, false)
	return err
}

// usualKeys serve for a list whose keys the model's paths do not name.
var usualKeys = map[string]string{"name": "*", "index": "*"}

func (t *tree) descend(at position, value any, inList bool) {
	switch v := value.(type) {
	case map[string]any:
		names, keys := t.keys[at.path], map[string]string{}
		if names == nil && inList {
			names = usualKeys
		}
		for name, child := range v {
			if name = withoutModule(name); names[name] != "" && !at.keyed {
				keys[name] = jsonText(child)
			}
		}
		if item, wanted := t.enter(at, keys); wanted {
			for name, child := range v {
				t.descend(item.child(name), child, false)
			}
		}
	case []any:
		for _, item := range v {
			t.descend(at, item, true)
		}
	default:
		t.leaf(at, jsonText(v))
	}
}

func jsonText(value any) string {
	if number, ok := value.(json.Number); ok {
		return number.String()
	}
	text, _ := value.(string)
	return text
}

func (t *tree) leaf(at position, value string) {
	if list, found := t.counters[path.Dir(at.path)]; found {
		t.port(list, at).counter(path.Base(at.path), value)
	}
	for _, set := range t.leaves[at.path] {
		set(at, value)
	}
}

func (t *tree) port(list int, at position) *port {
	key := portKey{list, at.keys}
	if t.ports[key] == nil {
		t.ports[key] = &port{}
	}
	return t.ports[key]
}

// indexed yields each port that has an ifIndex, with a name, and with its parent's speed if it has none.
func (t *tree) indexed() iter.Seq[port] {
	// A port keeps an ifIndex that it shares with one of a later list, such as its subinterface.
	keys := slices.SortedFunc(maps.Keys(t.ports), func(a, b portKey) int { return cmp.Or(a.list-b.list, strings.Compare(a.keys, b.keys)) })
	return func(yield func(port) bool) {
		taken := map[uint32]bool{0: true}
		for _, key := range keys {
			p := *t.ports[key]
			if taken[p.index] {
				continue
			}
			parent := key.keys[:max(strings.LastIndex(key.keys, keyMark), 0)]
			if p.parent != "" {
				parent = keyMark + p.parent
			}
			for list := range key.list {
				if above := t.ports[portKey{list, parent}]; above != nil {
					p.speed = cmp.Or(p.speed, above.speed)
				}
			}
			p.name = cmp.Or(p.name, device.Clean(strings.ReplaceAll(strings.TrimPrefix(key.keys, keyMark), keyMark, ".")))
			if taken[p.index] = true; !yield(p) {
				return
			}
		}
	}
}

var errNoIndex = errors.New("it answers, but gives no interface's ifindex")

func (t *tree) hasIndex() bool {
	for _, p := range t.ports {
		if p.index != 0 {
			return true
		}
	}
	return false
}

func (t *tree) device() *device.Device {
	found := &device.Device{Name: t.hostname, Interfaces: map[uint32]device.Interface{}}
	for p := range t.indexed() {
		found.Interfaces[p.index] = device.Interface{Name: p.name, Description: p.description, Speed: p.speed}
	}
	return found
}
