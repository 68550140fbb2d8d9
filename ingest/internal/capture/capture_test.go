package capture

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/schemas"
)

var (
	noon    = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	router  = netip.MustParseAddrPort("192.0.2.1:40000")
	router6 = netip.MustParseAddrPort("[2001:db8::1]:40000")
)

func datagram(kind schemas.FlowType) []byte {
	flows := flowgen.NewMix(1, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}).Flows(noon, 5)
	all := flowgen.NewEncoder(kind).Encode(noon, flows)
	return all[len(all)-1]
}

// monitoring is a BMP message of 100 bytes that ends with its number.
func monitoring(n byte) []byte {
	return slices.Concat([]byte{3, 0, 0, 0, 100, 0, 47: 0}, bgpMarker, []byte{0, 52, 2, 35: n})
}

func packets(data ...[]byte) (list []pcapgen.Packet) {
	for i, d := range data {
		list = append(list, pcapgen.Packet{Time: noon.Add(time.Duration(i) * time.Millisecond), Data: d})
	}
	return list
}

func readAll(file []byte) (items []Item, counts Counts, err error) {
	r, err := Open(bytes.NewReader(file))
	for err == nil {
		var item Item
		if item, err = r.Next(); err == nil {
			items = append(items, item)
		}
		counts = r.Counts
	}
	if err == io.EOF { //nolint:errorlint // one that is wrapped is a fault
		err = nil
	}
	return items, counts, err
}

func zipped(b []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(b)
	w.Close()
	return out.Bytes()
}

func TestFileFormatsAndLinkTypes(t *testing.T) {
	payload := datagram(schemas.IPFIX)
	for name, tc := range map[string]struct {
		link   layers.LinkType
		header []byte
	}{
		"Ethernet": {layers.LinkTypeEthernet, []byte{12: 8, 0}},
		"QinQ":     {layers.LinkTypeEthernet, []byte{12: 0x88, 0xa8, 0, 1, 0x81, 0, 0, 2, 8, 0}},
		"SLL":      {layers.LinkTypeLinuxSLL, []byte{3: 1, 5: 6, 14: 8, 0}},
		"SLL2":     {layers.LinkTypeLinuxSLL2, []byte{8, 0, 9: 1, 11: 6, 19: 0}},
		"raw":      {layers.LinkTypeRaw, nil},
		"IPv4":     {layers.LinkTypeIPv4, nil},
		"loopback": {layers.LinkTypeNull, []byte{2, 0, 0, 0}},
	} {
		for _, ng := range []bool{false, true} {
			file := pcapgen.Framed(ng, tc.link, tc.header, packets(pcapgen.UDP(router, payload))...)
			for _, file := range [][]byte{file, zipped(file)} {
				items, _, err := readAll(file)
				if err != nil || len(items) != 1 || items[0].Source != router || items[0].Time != schemas.At(noon) ||
					!bytes.Equal(items[0].Payload, payload) {
					t.Errorf("%s, pcapng %t: %v, %v", name, ng, items, err)
				}
			}
		}
	}
	if _, _, err := readAll(pcapgen.Framed(false, 147, nil, packets(payload)...)); err == nil || !strings.Contains(err.Error(), "link type 147") {
		t.Errorf("an unknown link type gives %v", err)
	}
	for _, file := range [][]byte{nil, []byte("src,dst\n"), zipped([]byte("text"))} {
		if _, _, err := readAll(file); !errors.Is(err, ErrNotCapture) {
			t.Errorf("%q gives %v", file, err)
		}
	}
}

func TestFlowsAreRecognisedByContent(t *testing.T) {
	resolver := netip.MustParseAddrPort("192.0.2.9:5353")
	query := slices.Concat([]byte{0, 9, 1, 0, 0, 1, 11: 0}, []byte("\x07example\x03org\x00\x00\x01\x00\x01"))
	items, counts, err := readAll(pcapgen.File(packets(
		pcapgen.UDP(resolver, query), pcapgen.TCP(resolver, 1, pcapgen.ACK, []byte("GET / HTTP/1.1\r\n")), pcapgen.IP(router.Addr(), 1, []byte{8, 7: 0}),
		pcapgen.UDP(netip.AddrPortFrom(router.Addr(), 1), datagram(schemas.NetFlow5)),
		pcapgen.UDP(netip.AddrPortFrom(router.Addr(), 2), datagram(schemas.NetFlow9)),
		pcapgen.UDP(router6, datagram(schemas.SFlow5)), pcapgen.UDP(router6, []byte("damaged")),
	)...))
	if err != nil || len(items) != 4 || counts != (Counts{Packets: 7, Ignored: 3}) {
		t.Errorf("%d items, %+v, %v", len(items), counts, err)
	}
}

func TestUnsupportedVersionIsAFault(t *testing.T) {
	sflow4 := pcapgen.Packet{Time: time.Unix(1, 0), Data: pcapgen.UDP(netip.MustParseAddrPort("192.0.2.1:9"), append([]byte{0, 0, 0, 4, 0, 0, 0, 1}, make([]byte, 16)...))}
	r, err := Open(bytes.NewReader(pcapgen.File(sflow4, sflow4)))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := r.Next(); err == nil || strings.Count(err.Error(), "from 192.0.2.1 is sFlow version 4") != 1 {
		t.Errorf("the capture ends with %v", err)
	}
}

func TestMirroredPackets(t *testing.T) {
	payload := datagram(schemas.IPFIX)
	frame := slices.Concat([]byte{12: 8, 0}, pcapgen.UDP(router, payload))
	mirror := netip.MustParseAddrPort("198.51.100.1:50000")
	to := func(port uint16, b []byte) []byte {
		p := pcapgen.UDP(mirror, b)
		be.PutUint16(p[22:], port)
		return p
	}
	for name, packet := range map[string][]byte{
		"VXLAN":  to(4789, slices.Concat([]byte{8, 6: 1, 0}, frame)),
		"Geneve": to(6081, slices.Concat([]byte{0, 0, 0x65, 0x58, 7: 0}, frame)),
		"ERSPAN": pcapgen.IP(mirror.Addr(), 47, slices.Concat([]byte{0x10, 0, 0x88, 0xbe, 8: 0x10, 15: 0}, frame)),
	} {
		if items, _, err := readAll(pcapgen.File(packets(packet)...)); err != nil || len(items) != 1 || items[0].Source != router {
			t.Errorf("%s: %v, %v", name, items, err)
		}
	}
	if items, _, err := readAll(pcapgen.File(packets(to(4789, payload))...)); err != nil || len(items) != 1 || items[0].Source != mirror {
		t.Errorf("flows to VXLAN's port: %v, %v", items, err)
	}
}

func TestPacketWithoutTimeTakesPreviousTime(t *testing.T) {
	packet := pcapgen.UDP(router, datagram(schemas.NetFlow5)) // its length needs no padding
	word := func(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }
	simple := slices.Concat(word(3), word(16+len(packet)), word(len(packet)), packet, word(16+len(packet)))
	for want, before := range map[schemas.Timestamp][]pcapgen.Packet{0: nil, schemas.At(noon): packets(packet)} {
		items, _, err := readAll(append(pcapgen.Framed(true, layers.LinkTypeRaw, nil, before...), simple...))
		if err != nil || len(items) != len(before)+1 || items[len(before)].Time != want {
			t.Errorf("after %d packets: %v, %v", len(before), items, err)
		}
	}
}

func TestFragments(t *testing.T) {
	payload := datagram(schemas.NetFlow9)
	udp := pcapgen.UDP(router, payload)[20:]
	for _, fragment := range []func(offset int, more byte, b []byte) []byte{
		func(offset int, more byte, b []byte) []byte {
			p := pcapgen.IP(router.Addr(), 17, b)
			p[6], p[7] = more<<5, byte(offset/8)
			return p
		},
		func(offset int, more byte, b []byte) []byte {
			return pcapgen.IP(router6.Addr(), 44, append([]byte{17, 0, 0, byte(offset) | more, 7: 9}, b...))
		},
	} {
		first, last := fragment(0, 1, udp[:160]), fragment(160, 0, udp[160:])
		if items, _, err := readAll(pcapgen.File(packets(last, first)...)); err != nil || len(items) != 1 || !bytes.Equal(items[0].Payload, payload) {
			t.Errorf("%v, %v", items, err)
		}
		if _, _, err := readAll(pcapgen.File(packets(first)...)); err == nil || !strings.Contains(err.Error(), "packet 1 starts a flow datagram") {
			t.Errorf("a lone fragment gives %v", err)
		}
	}
}

func TestBMPStreams(t *testing.T) {
	stream := slices.Concat(monitoring(1), monitoring(2), monitoring(3), monitoring(4))
	const start = 1<<32 - 150 // the sequence numbers wrap
	part := func(from, to uint32) []byte { return pcapgen.TCP(router, start+from, pcapgen.ACK, stream[from:to]) }
	for name, tc := range map[string]struct {
		segments    [][]byte
		want, fault string
	}{
		"a handshake and a close": {[][]byte{
			pcapgen.TCP(router, start-1, pcapgen.SYN, nil), part(100, 400), part(0, 100), pcapgen.TCP(router, 250, pcapgen.FIN, nil),
		}, "1 2 3 4 closed ", ""},
		"reordered and repeated": {[][]byte{part(0, 3), part(250, 400), part(3, 130), part(0, 130), part(90, 260)}, "1 2 3 4 ", ""},
		"data in the SYN":        {[][]byte{pcapgen.TCP(router, start, pcapgen.SYN, stream[:100]), part(100, 400)}, "1 2 3 4 ", ""},
		"starts in a message":    {[][]byte{part(30, 155), part(155, 400)}, "2 3 4 ", ""},
		"a lost segment":         {[][]byte{part(0, 120), part(170, 400)}, "1 3 4 ", "192.0.2.1:40000 lacks 50 bytes"},
		"ends in a message":      {[][]byte{part(0, 230)}, "1 2 ", "ends 30 bytes into a message"},
	} {
		items, _, err := readAll(pcapgen.File(packets(tc.segments...)...))
		got := ""
		for _, item := range items {
			for message := range slices.Chunk(item.Payload, 100) {
				got += fmt.Sprint(message[99], " ")
			}
			if item.Closed {
				got += "closed "
			}
		}
		if got != tc.want || (err == nil) != (tc.fault == "") || !strings.Contains(fmt.Sprint(err), tc.fault) {
			t.Errorf("%s: got %q and %v, want %q and %q", name, got, err, tc.want, tc.fault)
		}
	}
}

func TestTruncatedCaptureGivesWhatItHolds(t *testing.T) {
	packet := pcapgen.UDP(router, datagram(schemas.NetFlow5))
	for _, ng := range []bool{false, true} {
		one := pcapgen.Framed(ng, layers.LinkTypeRaw, nil, packets(packet)...)
		two := pcapgen.Framed(ng, layers.LinkTypeRaw, nil, packets(packet, packet)...)
		for n := len(one) + 1; n < len(two); n++ {
			if items, _, err := readAll(two[:n]); len(items) != 1 || !strings.Contains(fmt.Sprint(err), "cut off in packet 2") {
				t.Fatalf("pcapng %t, %d of %d bytes: %d items, %v", ng, n-len(one), len(two)-len(one), len(items), err)
			}
		}
		if _, _, err := readAll(one[:10]); !errors.Is(err, errCutOff) {
			t.Errorf("pcapng %t: half a header gives %v", ng, err)
		}
		if z := zipped(two); !strings.Contains(fmt.Sprint(readAll(z[:len(z)-4])), "cut off") {
			t.Errorf("pcapng %t: a cut-off gzip file gives no error", ng)
		}
	}
}

func FuzzRead(f *testing.F) {
	list := packets(pcapgen.UDP(router6, datagram(schemas.IPFIX)),
		pcapgen.TCP(router, 1, pcapgen.ACK, monitoring(1)), pcapgen.TCP(router, 121, pcapgen.FIN, monitoring(2)))
	f.Add(pcapgen.File(list...))
	f.Add(pcapgen.Framed(true, layers.LinkTypeRaw, nil, list...))
	f.Fuzz(func(t *testing.T, file []byte) {
		items, _, _ := readAll(file)
		for _, item := range items {
			if item.BMP && !item.Closed && len(item.Payload) < bmpHeaderLen {
				t.Errorf("a BMP item holds %x", item.Payload)
			}
		}
	})
}

// TestReaderTerminatesOnDamagedFiles also passes damage through the libraries beneath the reader.
func TestReaderTerminatesOnDamagedFiles(t *testing.T) {
	list := packets(pcapgen.UDP(router6, datagram(schemas.IPFIX)[:40]), pcapgen.TCP(router, 0, pcapgen.SYN, nil),
		pcapgen.TCP(router, 101, pcapgen.ACK, monitoring(2)), pcapgen.TCP(router, 1, pcapgen.FIN, monitoring(1)))
	files := [][]byte{pcapgen.File(list...), pcapgen.Framed(true, layers.LinkTypeRaw, nil, list...)}
	rng, refused := rand.New(rand.NewPCG(1, 0)), 0
	const runs = 4000
	for i := range runs {
		file := slices.Clone(files[i%2])
		for range 1 + rng.IntN(4) {
			file[rng.IntN(len(file))] = []byte{0, 1, 44, 255, byte(rng.Uint32())}[rng.IntN(5)]
		}
		if _, _, err := readAll(file); err != nil {
			refused++
		}
	}
	if refused == 0 || refused == runs {
		t.Errorf("%d of %d files gave an error", refused, runs)
	}
}
