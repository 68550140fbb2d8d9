// Package snmpgen plays a router's SNMP v2c agent, with the interface tables of IF-MIB.
package snmpgen

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/gosnmp/gosnmp"

	"github.com/weirflow/weir/schemas"
)

// Serve answers GetBulk requests of any community with the present readings, until conn is closed.
func Serve(conn net.PacketConn, name string, read func() []schemas.CounterReading) error {
	buffer := make([]byte, 1<<16)
	for {
		n, from, err := conn.ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		p, err := (&gosnmp.GoSNMP{}).SnmpDecodePacket(buffer[:n])
		if err != nil || p.PDUType != gosnmp.GetBulkRequest || len(p.Variables) != 1 {
			continue
		}
		after, most := numbers(p.Variables[0].Name), min(int(p.MaxRepetitions), 25)
		values := slices.DeleteFunc(view(name, read()), func(v gosnmp.SnmpPDU) bool { return slices.Compare(numbers(v.Name), after) <= 0 })
		slices.SortFunc(values, func(a, b gosnmp.SnmpPDU) int { return slices.Compare(numbers(a.Name), numbers(b.Name)) })
		values = append(values, gosnmp.SnmpPDU{Name: p.Variables[0].Name, Type: gosnmp.EndOfMibView})
		p.PDUType, p.MaxRepetitions, p.Variables = gosnmp.GetResponse, 0, values[:min(most, len(values))]
		answer, err := p.MarshalMsg()
		if err != nil {
			return err
		}
		_, _ = conn.WriteTo(answer, from) // the poller asks again
	}
}

func numbers(oid string) (parts []int) {
	for part := range strings.SplitSeq(strings.TrimPrefix(oid, "."), ".") {
		n, _ := strconv.Atoi(part) // the library wrote it
		parts = append(parts, n)
	}
	return parts
}

// view has no 64-bit counters for a reading with NarrowOctets.
func view(name string, readings []schemas.CounterReading) []gosnmp.SnmpPDU {
	values := []gosnmp.SnmpPDU{{Name: ".1.3.6.1.2.1.1.5.0", Type: gosnmp.OctetString, Value: name}}
	for i, r := range readings {
		if i == 0 {
			values = append(values, gosnmp.SnmpPDU{Name: ".1.3.6.1.2.1.1.3.0", Type: gosnmp.TimeTicks, Value: r.Uptime})
		}
		add := func(table string, kind gosnmp.Asn1BER, columns map[int]any) {
			for column, value := range columns {
				values = append(values, gosnmp.SnmpPDU{Name: fmt.Sprintf(".1.3.6.1.2.1.%s.%d.%d", table, column, r.Index), Type: kind, Value: value})
			}
		}
		const ifTable, ifXTable = "2.2.1", "31.1.1.1"
		add(ifTable, gosnmp.Integer, map[int]any{3: int(r.Type), 8: map[bool]int{false: 1, true: 2}[r.Down]})
		add(ifTable, gosnmp.Counter32, map[int]any{
			10: uint32(r.In.Octets), 11: uint32(r.In.Packets), 13: uint32(r.In.Discards), 14: uint32(r.In.Errors),
			16: uint32(r.Out.Octets), 17: uint32(r.Out.Packets), 19: uint32(r.Out.Discards), 20: uint32(r.Out.Errors),
		})
		add(ifXTable, gosnmp.OctetString, map[int]any{1: r.Name})
		add(ifXTable, gosnmp.Gauge32, map[int]any{15: r.Speed})
		if !r.NarrowOctets {
			add(ifXTable, gosnmp.Counter64, map[int]any{6: r.In.Octets, 7: r.In.Packets, 10: r.Out.Octets, 11: r.Out.Packets})
		}
	}
	return values
}
