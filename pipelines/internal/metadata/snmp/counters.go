package snmp

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/gosnmp/gosnmp"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
	"github.com/weirflow/weir/schemas"
)

const (
	sysUpTime = ".1.3.6.1.2.1.1.3"
	ifTable   = ".1.3.6.1.2.1.2.2.1."
	ifXTable  = ".1.3.6.1.2.1.31.1.1.1."
)

// counted is an interface's columns.
type counted struct {
	schemas.CounterReading
	wideOctets, widePackets bool
	narrowTime              schemas.Timestamp
	narrowIn, narrowOut     schemas.Counts
}

type counterColumn struct {
	oid string
	set func(c *counted, v gosnmp.SnmpPDU, n uint64)
}

// The counters are listed together, so that they are read at nearly the same time.
var counterColumns = []counterColumn{
	{ifTable + "3", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.Type = uint32(n) }},
	{ifTable + "8", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.Down = n != 1 && n != 4 }}, // up, or unknown
	{ifName, func(c *counted, v gosnmp.SnmpPDU, _ uint64) { c.Name = pduText(v) }},
	{ifHighSpeed, func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.Speed = uint32(n) }},
	{ifXTable + "6", func(c *counted, _ gosnmp.SnmpPDU, n uint64) {
		c.In.Octets, c.wideOctets, c.Time = n, true, schemas.At(time.Now())
	}},
	{ifXTable + "10", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.Out.Octets = n }},
	{ifXTable + "7", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.In.Packets, c.widePackets = n, true }},
	{ifXTable + "11", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.Out.Packets = n }},
	{ifXTable + "8", addIn}, {ifXTable + "9", addIn}, {ifXTable + "12", addOut}, {ifXTable + "13", addOut}, // multicast and broadcast
	{ifTable + "13", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.In.Discards = n }},
	{ifTable + "14", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.In.Errors = n }},
	{ifTable + "19", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.Out.Discards = n }},
	{ifTable + "20", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.Out.Errors = n }},
	{ifXTable + "19", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.Epoch = n }},
}

func addIn(c *counted, _ gosnmp.SnmpPDU, n uint64)  { c.In.Packets += n }
func addOut(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.Out.Packets += n }

// narrowColumns are read only if some interface has no 64-bit counters.
var narrowColumns = []counterColumn{
	{ifTable + "10", func(c *counted, _ gosnmp.SnmpPDU, n uint64) {
		c.narrowIn.Octets, c.narrowTime = n, schemas.At(time.Now())
	}},
	{ifTable + "16", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.narrowOut.Octets = n }},
	{ifTable + "11", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.narrowIn.Packets = n }},
	{ifTable + "12", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.narrowIn.Packets += n }},
	{ifTable + "17", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.narrowOut.Packets = n }},
	{ifTable + "18", func(c *counted, _ gosnmp.SnmpPDU, n uint64) { c.narrowOut.Packets += n }},
	{ifDescr, func(c *counted, v gosnmp.SnmpPDU, _ uint64) { c.Name = cmp.Or(c.Name, pduText(v)) }},
	{ifSpeed, func(c *counted, _ gosnmp.SnmpPDU, n uint64) {
		if uint32(n) != ^uint32(0) {
			c.Speed = cmp.Or(c.Speed, uint32(n/1e6))
		}
	}},
}

// Counters reads an exporter's interface counters. Past device.MaxCounted, it returns
// those with the lowest indexes, and device.ErrTooManyCounted.
func Counters(ctx context.Context, exporter netip.Addr, target config.SNMPTarget, timeout time.Duration) ([]schemas.CounterReading, error) {
	client, disconnect, err := connect(ctx, exporter, target, timeout)
	if err != nil {
		return nil, err
	}
	defer disconnect()
	found := map[uint32]*counted{}
	var cut error
	read := func(columns []counterColumn) error {
		for _, column := range columns {
			err := walkUpTo(client, column.oid, device.MaxCounted, func(index uint32, v gosnmp.SnmpPDU) {
				if found[index] == nil {
					found[index] = &counted{}
				}
				column.set(found[index], v, gosnmp.ToBigInt(v.Value).Uint64())
			})
			if errors.Is(err, device.ErrTooManyInterfaces) {
				cut = device.ErrTooManyCounted
			} else if err != nil {
				return err
			}
		}
		return nil
	}
	var uptime uint32
	err = walk(client, sysUpTime, func(_ uint32, v gosnmp.SnmpPDU) { uptime = pduNumber(v) })
	if err == nil {
		err = read(counterColumns)
	}
	if err == nil && slices.ContainsFunc(slices.Collect(maps.Values(found)), func(c *counted) bool { return !c.wideOctets || !c.widePackets }) {
		err = read(narrowColumns)
	}
	if err != nil {
		return nil, err
	}
	var readings []schemas.CounterReading
	for _, index := range slices.Sorted(maps.Keys(found)) {
		c := found[index]
		if c.Index, c.Uptime, c.NarrowOctets, c.NarrowPackets = index, uptime, !c.wideOctets, !c.widePackets; c.NarrowOctets {
			c.Time, c.In.Octets, c.Out.Octets = c.narrowTime, c.narrowIn.Octets, c.narrowOut.Octets
		}
		if c.NarrowPackets {
			c.In.Packets, c.Out.Packets = c.narrowIn.Packets, c.narrowOut.Packets
		}
		if c.Time != 0 {
			readings = append(readings, c.CounterReading)
		}
	}
	return readings, cut
}
