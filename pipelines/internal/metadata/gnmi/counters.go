package gnmi

import (
	"context"
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
	"github.com/weirflow/weir/schemas"
)

var errNoCounters = errors.New("it lists its interfaces, but gives no counters for them")

// Counters reads an exporter's interface counters. Past device.MaxCounted, it returns
// that many, and device.ErrTooManyCounted.
func Counters(ctx context.Context, exporter netip.Addr, target config.GNMITarget, custom ...config.GNMIModel) ([]schemas.CounterReading, error) {
	var hasPath bool // the model says where the counters are
	tree, err := readTree(ctx, exporter, target, custom, func(m *config.GNMIModel) (wanted paths) {
		var rest paths // after the counters, so that those are read at nearly the same time
		for _, list := range m.Interfaces {
			if list.Counters != "" {
				wanted, hasPath = append(wanted, list.Counters), true
				rest = append(append(rest, list.Name, list.Status, list.Parent), list.Speed...)
			}
		}
		return append(wanted, rest...)
	})
	if err != nil {
		return nil, err
	}
	var readings []schemas.CounterReading
	for p := range tree.indexed() {
		r := schemas.CounterReading{CounterValues: p.counters, Name: p.name}
		if r.Time == 0 {
			continue
		} else if len(readings) == device.MaxCounted {
			return readings, device.ErrTooManyCounted
		}
		// Some routers give only the total, and some only its three parts.
		r.Index, r.Speed, r.In.Packets, r.Out.Packets = p.index, p.speed, max(r.In.Packets, p.totalPackets[0]), max(r.Out.Packets, p.totalPackets[1])
		readings = append(readings, r)
	}
	if len(readings) == 0 && hasPath {
		return nil, errNoCounters
	}
	return readings, nil
}

// counter takes a leaf of a container of counters, by OpenConfig's name for it or by Nokia's.
func (p *port) counter(leaf, value string) {
	if leaf == "last-clear" {
		p.counters.Epoch = xxhash.Sum64String(value)
		return
	}
	n, err := strconv.ParseUint(value, 10, 64)
	direction, name, _ := strings.Cut(leaf, "-")
	side, known := map[string]int{"in": 0, "out": 1}[direction]
	if err != nil || !known {
		return
	}
	switch c := [2]*schemas.Counts{&p.counters.In, &p.counters.Out}[side]; name {
	case "octets":
		c.Octets, p.counters.Time = n, schemas.At(time.Now())
	case "pkts", "packets":
		p.totalPackets[side] = n
	case "unicast-pkts", "multicast-pkts", "broadcast-pkts", "unicast-packets", "multicast-packets", "broadcast-packets":
		parts := &p.packetParts[side]
		parts[strings.IndexByte("umb", name[0])] = n // a router may send a leaf twice
		c.Packets = parts[0] + parts[1] + parts[2]
	case "discards", "discarded-packets":
		c.Discards = n
	case "errors", "error-packets":
		c.Errors = n
	}
}
