package ingest_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

func mrtRecord(seconds uint32, kind, subtype int, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return slices.Concat(be32(seconds), be16(kind), be16(subtype), be32(uint32(len(body))), body)
}

// mrtIndex names one peer: 192.0.2.9 in AS 64501.
var mrtIndex = mrtRecord(100, 13, 1, hexBytes("c0000201 0000 0001 02 c0000209 c0000209 0000fbf5"))

// mrtEntry is a dump's record of one route. The path identifier is hex, or empty.
func mrtEntry(subtype int, prefix, pathID string, attributes ...[]byte) []byte {
	return mrtRecord(101, 13, subtype, hexBytes("00000000"+prefix+"0001 0000 00000000"+pathID), sized16(attributes...))
}

const mrtPeers = "0000fbf5 0000fbf4 0000 0001 c0000209 c0000201"

var mrtCases = []struct {
	name string
	file []byte
	want string
}{
	{"TABLE_DUMP", mrtRecord(100, 12, 1, hexBytes("0000 0000 0a010100 18 01 00000000 c0000209 fbf5"), sized16(asPath("02 02 fbf5 fbf6"), viaHop)),
		"100 dump announce 10.1.1.0/24"},
	{"TABLE_DUMP_V2", slices.Concat(mrtIndex,
		mrtEntry(2, "08 0a", "", viaPath, viaHop),
		mrtEntry(3, "08 0b", "", viaPath, viaHop), // multicast
		mrtEntry(4, "20 20010db8", "", viaPath, mpReach("10"+hop6)),
		mrtEntry(10, "20 20010db8", "00000007", viaPath, mpReach("0002 01 10"+hop6+"00 20 20010db8")),
		mrtEntry(6, "0001 80 70 000641"+rd65000+"0a0101", "", viaPath, mpReach("0c 0000000000000000 c0000209"))),
		"100 dump announce 10.0.0.0/8\n100 dump announce ipv6-unicast 2001:db8::/32 via 2001:db8::9\n" +
			"100 dump announce ipv6-unicast 2001:db8::/32 id 7 via 2001:db8::9\n100 dump announce ipv4-vpn 10.1.1.0/24 rd 65000:1 label 100"},
	{"BGP4MP", slices.Concat(
		mrtRecord(100, 16, 5, hexBytes(mrtPeers+"0005 0006")),
		mrtRecord(100, 16, 4, hexBytes(mrtPeers), bgpMessage(4)),
		mrtRecord(100, 16, 1, hexBytes("fbf5 fbf4 0000 0001 c0000209 c0000201"), withOrigin("", "08 0a", asPath("02 02 fbf5 fbf6"), viaHop)),
		mrtRecord(101, 17, 9, be32(999), hexBytes(mrtPeers), announcing(eitherWay)),
		mrtRecord(101, 16, 7, hexBytes(mrtPeers), announcing("08 0b")), // what the collector sent
		mrtRecord(102, 16, 5, hexBytes(mrtPeers+"0006 0001"))),
		"100 peer_up\n100 announce 10.0.0.0/8\n101 " + asWithPath + "\n102 peer_down"},
	{"a bad record among good ones", slices.Concat(mrtIndex, mrtRecord(100, 13, 2, hexBytes("00000000 08 0b 0001 0005 00000000 0000")),
		mrtEntry(2, "08 0a", "", viaPath, viaHop)),
		"100 dump announce 10.0.0.0/8\nskipped: peer 5 is not in the index of 1"},
	{"attributes with no flags, as BIRD dumps them", slices.Concat(mrtIndex,
		mrtEntry(2, "08 0a", "", viaPath, bgpAttribute(0, 3, "c0000209"), bgpAttribute(0, 8, "fde80001"), bgpAttribute(0, 32, ""))),
		"100 dump announce 10.0.0.0/8 [65000:1] []"},
	{"only a link-local next hop", slices.Concat(mrtIndex, mrtEntry(4, "20 20010db8", "", viaPath, mpReach("20"+none6+local6))),
		"100 dump announce ipv6-unicast 2001:db8::/32 via fe80::9"},
	{"a malformed UPDATE", mrtRecord(100, 16, 4, hexBytes(mrtPeers), bgpUpdate("", "08 0a", viaPath, viaHop)),
		"100 withdraw 10.0.0.0/8\nskipped: treated the routes from 192.0.2.9 as withdrawn: ORIGIN is missing"},
	{"cut off", slices.Concat(mrtIndex, mrtEntry(2, "08 0a", "", viaPath, viaHop), mrtEntry(2, "08 0b", "")[:12]),
		"100 dump announce 10.0.0.0/8\nerror: MRT record 3, at byte 83: the file is cut off"},
	{"too long", slices.Concat(mrtIndex, hexBytes("00000000 000d 0002 7fffffff")),
		"error: MRT record 2, at byte 33: an MRT record claims 2147483647 bytes, and the limit is 524288"},
}

func readMRT(t *testing.T, file []byte) string {
	var lines []string
	err := ingest.ReadMRT(bytes.NewReader(file), 1, 0, func(r *schemas.BMPRecord) error {
		for _, err := range ingest.ParseMRT(r.Time, r.Payload, func(u *schemas.RouteUpdate, dump bool) {
			checkUpdate(t, u)
			lines = append(lines, fmt.Sprint(u.Time.Time().Unix(), map[bool]string{true: " dump ", false: " "}[dump], describeUpdate(u)))
		}) {
			lines = append(lines, "skipped: "+err.Error())
		}
		return nil
	})
	if err != nil {
		lines = append(lines, "error: "+err.Error())
	}
	return strings.Join(lines, "\n")
}

func TestMRT(t *testing.T) {
	for _, tc := range mrtCases {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		if _, err := w.Write(tc.file); err != nil || w.Close() != nil {
			t.Fatal(err)
		}
		for _, file := range [][]byte{tc.file, packed.Bytes()} {
			if got := readMRT(t, file); got != tc.want || !ingest.IsMRT(bytes.NewReader(file)) {
				t.Errorf("%s:\n got %s\nwant %s", tc.name, got, tc.want)
			}
		}
	}
}

func TestReadMRTNamesWhyAFileGivesNoRoutes(t *testing.T) {
	peerUp := mrtRecord(100, 16, 5, hexBytes(mrtPeers+"0005 0006"))
	for cause, file := range map[string][]byte{
		"BGP4MP_ENTRY":            slices.Concat(peerUp, mrtRecord(100, 16, 2, make([]byte, 40))),
		"BGP4MP_SNAPSHOT":         mrtRecord(100, 16, 3, []byte("..file")),
		"BGP4MP_MESSAGE_LOCAL":    slices.Concat(peerUp, mrtRecord(100, 16, 7, hexBytes(mrtPeers), announcing("08 0b"))),
		"messages with no routes": mrtRecord(100, 16, 4, hexBytes(mrtPeers), bgpMessage(4)),
		"multicast":               slices.Concat(mrtIndex, mrtEntry(3, "08 0b", "", viaPath, viaHop)),
		"table was empty":         mrtIndex,
		"not in the index":        mrtEntry(2, "08 0a", "", viaPath, viaHop),
		"ORIGIN has 0 bytes":      slices.Concat(mrtIndex, mrtEntry(2, "08 0a", "", bgpAttribute(0x40, 1, ""))),
	} {
		err := ingest.ReadMRT(bytes.NewReader(file), 1, 0, func(*schemas.BMPRecord) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "gives no routes") || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
	}
}

func TestMRTInBzip2(t *testing.T) {
	file := hexBytes("425a68393141592653590b9822690000016104f32040400400400006082000218a69a0f28201a007" +
		"9ba33b881f372c068148cbf0a1f1772453850900b9822690") // a BGP4MP state change
	if got := readMRT(t, file); got != "100 peer_up" {
		t.Errorf("got %q", got)
	}
}

func TestIsMRTRefusesOtherFiles(t *testing.T) {
	for _, file := range []string{"", "d4c3b2a1 0200 0400 00000000 00000000", "a1b2c3d4 0002 0004 00000000 00000000",
		"0a0d0d0a 0000001c 1a2b3c4d 00010000", "0a0d0d0a 0010000c 1a2b3c4d 00010000", "1f8b 00"} {
		if ingest.IsMRT(bytes.NewReader(hexBytes(file))) {
			t.Errorf("%s is taken for MRT", file)
		}
	}
}

func TestReadMRTRecordsParseAlone(t *testing.T) {
	const routes = 20_000
	file := slices.Concat(mrtIndex, bytes.Repeat(mrtEntry(2, "08 0a", "", viaPath, viaHop), routes))
	var records, parsed uint64
	err := ingest.ReadMRT(bytes.NewReader(file), 7, 42, func(r *schemas.BMPRecord) error {
		skipped := ingest.ParseMRT(r.Time, r.Payload, func(*schemas.RouteUpdate, bool) { parsed++ })
		if len(skipped) > 0 || r.Time != 42 || r.Session != 7 || r.Sequence != records || len(r.Payload) > ingest.MaxBMPMessage {
			t.Errorf("record %d has time %d, position %d/%d, %d bytes and %d errors", records, r.Time, r.Session, r.Sequence, len(r.Payload), len(skipped))
		}
		records++
		return nil
	})
	if err != nil || records < 2 || parsed != routes {
		t.Errorf("%d records hold %d routes: %v", records, parsed, err)
	}
}

func FuzzMRT(f *testing.F) {
	for _, tc := range mrtCases {
		f.Add(tc.file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		if got := readMRT(t, file); strings.Contains(got, "panicked") {
			t.Fatal(got)
		}
	})
}
