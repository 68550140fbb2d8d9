package flow_test

import (
	"testing"

	"github.com/weirflow/weir/schemas"
)

func sized(exported, ip, frame, mean int) has {
	return has{"Bytes": exported, "IPBytes": ip, "FrameBytes": frame, "PacketSize": mean}
}

// claiming returns the start of an IPv4 packet whose header gives that length.
func claiming(length int) []byte { return cat(webIPv4[:2], shorts(length), webIPv4[4:]) }

func TestSFlowBytesAtEachLayer(t *testing.T) {
	const ethernetHeader, ipv4Header, mplsHeader = 1, 11, 13
	raw := func(protocol, length, stripped uint32, b []byte) []byte {
		return tagged(1, words(protocol, length, stripped), opaque(b))
	}
	labels := words(16000<<12, 24<<12|0x100)
	v6 := ipv6(6, "2001:db8::1", "2001:db8::2", tcp)
	ethernetRecord := tagged(2, words(1422), num(8, 0xa1<<16), num(8, 0xb2<<16), words(0x800))
	ipRecord := tagged(3, words(1400, 6), ip("10.0.0.1").AsSlice(), ip("10.0.0.2").AsSlice(), words(1, 2, 0, 0))
	for name, tc := range map[string]struct {
		records [][]byte
		want    has
	}{
		"plain":           {[][]byte{raw(ethernetHeader, 1418, 4, webFrame)}, sized(1418, 1400, 1418, 1400)},
		"FCS left out":    {[][]byte{raw(ethernetHeader, 1414, 0, webFrame)}, sized(1414, 1400, 1418, 1400)},
		"tag stripped":    {[][]byte{raw(ethernetHeader, 1422, 8, webFrame)}, sized(1422, 1400, 1422, 1400)},
		"QinQ, no FCS":    {[][]byte{raw(ethernetHeader, 1422, 0, ethernet(0x88a8, shorts(10, 0x8100, 20, 0x800), webIPv4))}, sized(1422, 1400, 1426, 1400)},
		"MPLS":            {[][]byte{raw(ethernetHeader, 1426, 4, ethernet(0x8847, labels, webIPv4))}, sized(1426, 1400, 1426, 1400)},
		"pseudowire":      {[][]byte{raw(ethernetHeader, 1444, 4, ethernet(0x8847, labels, words(0), webFrame))}, sized(1444, 1400, 1444, 1400)},
		"IPv6":            {[][]byte{raw(ethernetHeader, 1418, 4, ethernet(0x86dd, v6))}, sized(1418, 1400, 1418, 1400)},
		"padded":          {[][]byte{raw(ethernetHeader, 64, 4, ethernet(0x800, claiming(40)))}, sized(64, 40, 64, 40)},
		"before padding":  {[][]byte{raw(ethernetHeader, 58, 4, ethernet(0x800, claiming(40)))}, sized(58, 40, 64, 40)},
		"forged length":   {[][]byte{raw(ethernetHeader, 64, 4, ethernet(0x800, claiming(65535)))}, sized(64, 46, 64, 46)},
		"offloaded":       {[][]byte{raw(ethernetHeader, 100_018, 4, ethernet(0x800, claiming(0)))}, sized(100_018, 100_000, 100_018, 65535)},
		"offloaded IPv6":  {[][]byte{raw(ethernetHeader, 9018, 4, ethernet(0x86dd, v6[:4], shorts(0), v6[6:]))}, sized(9018, 9000, 9018, 9000)},
		"cut short":       {[][]byte{raw(ethernetHeader, 1422, 8, webFrame[:20])}, sized(1422, 1400, 1422, 1400)},
		"cut as stripped": {[][]byte{raw(ethernetHeader, 1418, 1398, webFrame[:20])}, sized(1418, 1400, 1418, 1400)},
		"ARP":             {[][]byte{raw(ethernetHeader, 64, 4, ethernet(0x806, make([]byte, 28)))}, sized(64, 46, 64, 46)},
		"IP header":       {[][]byte{raw(ipv4Header, 1400, 0, webIPv4)}, sized(1400, 1400, 1418, 1400)},
		"IP and Ethernet": {[][]byte{raw(ipv4Header, 1400, 0, webIPv4), ethernetRecord}, sized(1400, 1400, 1422, 1400)},
		"MPLS header":     {[][]byte{raw(mplsHeader, 1408, 0, cat(labels, webIPv4))}, sized(1408, 1400, 1426, 1400)},
		"IP record":       {[][]byte{ipRecord}, sized(1400, 1400, 1418, 1400)},
		"Ethernet record": {[][]byte{ethernetRecord}, sized(1422, 1404, 1422, 1404)},
		"both records":    {[][]byte{ipRecord, ethernetRecord}, sized(1422, 1400, 1422, 1400)},
	} {
		t.Run(name, func(t *testing.T) { expect(t, plain(t).send(sflow(sample(1, 2, tc.records...))), tc.want) })
	}
}

func TestRecordBytesAtEachLayer(t *testing.T) {
	ten := n(2, 4, 10)
	for name, tc := range map[string]struct {
		record record
		want   []has
	}{
		"IP octets":      {record{n(1, 4, 10_005), ten, n(58, 2, 7)}, []has{sized(10_005, 10_005, 10_185, 1000)}},
		"small packets":  {record{n(1, 4, 400), ten}, []has{sized(400, 400, 640, 40)}},
		"no packets":     {record{n(1, 4, 400)}, []has{sized(400, 400, 400, 0)}},
		"tag and label":  {record{n(1, 4, 10_000), ten, n(243, 2, 7), n(70, 3, 24<<4|1)}, []has{sized(10_000, 10_000, 10_260, 1000)}},
		"layer 2 octets": {record{n(352, 8, 10_220), ten, n(243, 2, 7), n(245, 2, 8)}, []has{sized(10_220, 10_000, 10_260, 1000)}},
		"layer 2 totals": {record{n(353, 8, 10_140), ten}, []has{sized(10_140, 10_000, 10_180, 1000)}},
		"both layers":    {record{n(1, 4, 10_000), n(352, 8, 10_300), ten}, []has{sized(10_000, 10_000, 10_340, 1000)}},
		"absurd layer 2": {record{n(1, 4, 10_000), n(352, 8, 1<<63), ten}, []has{sized(10_000, 10_000, 10_180, 1000)}},
		"frame section":  {record{n(312, 2, 1414), varying(315, webFrame)}, []has{sized(1414, 1400, 1418, 1400)}},
		"no frame size":  {record{varying(315, webFrame)}, []has{sized(1400, 1400, 1418, 1400)}},
		"IP section":     {record{varying(313, webIPv4)}, []has{sized(1400, 1400, 1418, 1400)}},
		"first of many":  {record{n(1, 4, 10_000), ten, varying(315, webFrame)}, []has{sized(10_000, 10_000, 10_180, 1000)}},
		"payload octets": {
			record{addr(8, "10.0.0.1"), n(4, 1, 6), n(231, 4, 600), n(298, 4, 10), n(232, 4, 2920), n(299, 4, 2)},
			[]has{sized(600, 1000, 1180, 100), sized(2920, 3000, 3036, 1500)},
		},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, func(t *testing.T, p protocol) {
				expect(t, plain(t).send(p.message(1, p.flows(256, tc.record))), tc.want...)
			})
		})
	}
}

func TestRunningTotalsGiveTheirGrowthAtEachLayer(t *testing.T) {
	total := func(bytes, packets uint64) record { return record{n(148, 4, 1), n(85, 8, bytes), n(86, 8, packets)} }
	expect(t, plain(t).send(ipfix.message(1, ipfix.flows(256, total(1000, 10), total(4000, 12)))),
		sized(1000, 1000, 1180, 100), sized(3000, 3000, 3036, 1500))
}

func TestFragmentsInSamples(t *testing.T) {
	v4 := func(flagsAndOffset int) []byte {
		return sample(1, 2, header(ethernet(0x800, webIPv4[:6], shorts(flagsAndOffset), webIPv4[8:])))
	}
	v6 := func(offsetAndFlags int) []byte {
		return sample(1, 2, header(ethernet(0x86dd, ipv6(44, "2001:db8::1", "2001:db8::2", shorts(6<<8, offsetAndFlags, 0, 0), tcp))))
	}
	whole, first := has{"Fragment": 0, "SrcPort": 443}, has{"Fragment": schemas.FirstFragment, "SrcPort": 443}
	later := has{"Fragment": schemas.LaterFragment, "SrcPort": 0}
	expect(t, plain(t).send(sflow(v4(0x4000), v4(0x2000), v4(0x2000|185), v4(185))), whole, first, later, later)
	expect(t, plain(t).send(sflow(v6(0), v6(1), v6(185<<3|1), v6(185<<3))), whole, first, later, later)
}

func TestFragmentsInRecords(t *testing.T) {
	whole, first, later := has{"Fragment": 0}, has{"Fragment": schemas.FirstFragment}, has{"Fragment": schemas.LaterFragment}
	both(t, func(t *testing.T, p protocol) {
		fields := func(flags, offset uint64) record { return record{n(197, 1, flags), n(88, 2, offset)} }
		expect(t, plain(t).send(p.message(1, p.flows(256, fields(0x40, 0), fields(0x20, 0), fields(0x20, 185), fields(0, 185)))),
			whole, first, later, later)
		list := func(headers, port uint64) record { return record{n(4, 1, 17), n(7, 2, port), n(64, 4, headers)} }
		expect(t, plain(t).send(p.message(1, p.flows(256, list(0x10, 53), list(0x40, 0), list(0x40, 53), list(0, 0)))),
			first, later, whole, whole)
	})
}

func TestPeerASFromTheExporter(t *testing.T) {
	gateway := tagged(1003, words(0, 64496, 0, 0, 1, 2, 2, 64500, 64501, 0, 100))
	expect(t, plain(t).send(sflow(sample(1, 2, header(webFrame), gateway))), has{"DstPeerAS": 64500, "DstAS": 64501})
	biflow := record{n(1, 4, 100), n(128, 4, 64500), n(1, 4, 200).of(29305)}
	expect(t, plain(t).send(ipfix.message(1, ipfix.flows(256, biflow))), has{"DstPeerAS": 64500}, has{"DstPeerAS": 0, "IPBytes": 200})
}
