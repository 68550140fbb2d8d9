package flowfile

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/schemas"
)

var noon = time.Date(2024, 3, 1, 12, 0, 0, 0, time.UTC)

// result is what a worker makes of some files.
type result struct {
	flows    []schemas.Flow
	events   []schemas.NATEvent
	problems []error
	notes    Notes
	err      error
}

func convert(o Options, files ...[]byte) (r result) {
	decoder := ingest.NewDecoder(ingest.DecoderConfig{
		AwaitRates: true,
		OnProblem:  func(p ingest.Problem) { r.problems = append(r.problems, p.Err) },
		OnNAT:      func(e *schemas.NATEvent) { r.events = append(r.events, *e) },
	})
	c := NewConverter(o, func(d schemas.Datagram) error {
		d.Stream = 2
		r.flows = decoder.Decode(r.flows, &d)
		return nil
	})
	var inspected []*File
	for _, content := range files {
		_, format, err := Open(bytes.NewReader(content))
		if err != nil || format == Other {
			return result{err: errors.Join(err, errors.New("another format"))}
		}
		f, err := c.Inspect(format, func() (*bufio.Reader, error) {
			in, _, err := Open(bytes.NewReader(content))
			return in, err
		}, func(*Record) error { return nil })
		inspected, r.notes, r.err = append(inspected, f), f.Notes, errors.Join(r.err, err)
	}
	for _, f := range inspected {
		if err := c.Convert(f, func() error { return nil }); err != nil {
			panic(err) // it reads only what Inspect has
		}
	}
	for _, e := range decoder.Exporters() {
		if e.Missed > 0 {
			r.problems = append(r.problems, fmt.Errorf("%v has a gap of %d", e.Addr, e.Missed))
		}
	}
	r.flows = decoder.Flush(r.flows)
	return r
}

// want compares one line for each flow, in order.
func (r result) want(t *testing.T, describe func(*schemas.Flow) string, want ...string) {
	t.Helper()
	var got []string
	for i := range r.flows {
		got = append(got, describe(&r.flows[i]))
	}
	if !slices.Equal(got, want) || r.err != nil || r.problems != nil {
		t.Errorf("got %q\nwant %q\nwith %v and %v", got, want, r.err, r.problems)
	}
}

func summary(f *schemas.Flow) string {
	return fmt.Sprintf("%v %s %dx%d", f.Exporter, f.Time.Time().UTC().Format("01-02T15:04:05"), f.Bytes, f.SamplingRate)
}

var utc = Options{Zone: time.UTC}

const fullRecord = `[
{
	"type" : "FLOW",
	"sampled" : 0,
	"export_sysid" : 1,
	"first" : "2024-03-01T11:59:50.250",
	"last" : "2024-03-01T12:00:00.750",
	"received" : "2024-06-01T08:00:00.000",
	"in_packets" : 3,
	"in_bytes" : 1500,
	"proto" : 6,
	"tcp_flags" : "C..A..S.",
	"src_port" : 443,
	"dst_port" : 50000,
	"src_tos" : 4,
	"src6_addr" : "2001:db8::1",
	"dst6_addr" : "2001:db8:1::2",
	"src_geo" : "a \"quoted\" } town",
	"input_snmp" : 11,
	"output_snmp" : 12,
	"src_mask" : 32,
	"dst_mask" : 48,
	"fwd_status" : 64,
	"direction" : 1,
	"src_vlan" : 7,
	"src_as" : 64500,
	"dst_as" : 4200000000,
	"bgp6_next_hop" : "2001:db8::9",
	"ip6_router" : "2001:db8::ff",
	"mpls_1" : "16-0-0",
	"mpls_2" : "32-0-1",
	"mpls_3" : "0-0-0",
	"in_src_mac" : "02:00:00:00:00:01",
	"ingress_vrf" : "7",
	"ja3" : 0a1b2c,
	"later" : {"in_bytes": [1, 2]},
	"label" : "<none>"
}]
`

func TestNfdumpMembersBecomeColumns(t *testing.T) {
	convert(utc, []byte(fullRecord)).want(t, func(f *schemas.Flow) string {
		return fmt.Sprintln(summary(f), f.SamplingSource, f.FlowStart.Time().Sub(noon), f.FlowEnd.Time().Sub(noon), f.Packets, f.Proto, f.TCPFlags, f.TOS,
			f.SrcAddr, f.SrcPort, f.DstAddr, f.DstPort, f.InIf, f.OutIf, f.SrcPrefix, f.DstPrefix, f.ForwardingStatus, f.Direction, f.SrcVLAN,
			f.SrcAS, f.DstAS, f.NextHop, f.MPLSLabels, f.SrcMAC, f.InVRF)
	}, "2001:db8::ff 03-01T12:00:00 1500x1 unknown -9.75s 750ms 3 6 146 4 2001:db8::1 443 2001:db8:1::2 50000 11 12 2001:db8::/32 2001:db8:1::/48 64 egress 7 "+
		"64500 4200000000 2001:db8::9 [16 32] 02:00:00:00:00:01 7\n")
}

func object(at string, more ...any) string {
	return fmt.Sprintf(`{"last":"2024-%s.000","ip4_router":"192.0.2.1","in_bytes":100,"in_packets":1%s}`+"\n", at, fmt.Sprint(more...))
}

func TestNfdumpReadsAlikeHoweverItWasSaved(t *testing.T) {
	one, two := object("03-01T12:00:00"), object("03-01T12:00:01")
	list := "[\n" + one + "," + two + "]\n"
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write([]byte(list)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(list)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, content := range map[string]string{
		"a list": list, "a line each": one + two, "gzip": zipped.String(), "UTF-16": string(wide),
		"from Windows": "\ufeff" + strings.ReplaceAll(list, "\n", "\r\n"),
		"joined":       "[" + one + "]\n[\nNo matching flows\n]\n[" + two + ",]",
		"version 1.6":  strings.ReplaceAll(list, `"last"`, `"t_last"`),
		"with offsets": strings.ReplaceAll(strings.ReplaceAll(list, "T12", " 14"), ".000", "+02:00"),
		"far apart":    one + strings.Repeat(" ", bufferSize-len(one)-20) + two,
	} {
		t.Run(name, func(t *testing.T) {
			convert(utc, []byte(content)).want(t, summary, "192.0.2.1 03-01T12:00:00 100x1", "192.0.2.1 03-01T12:00:01 100x1")
		})
	}
}

func TestNfdumpFaultsNameTheLineAndCause(t *testing.T) {
	good := object("03-01T12:00:00")
	for content, want := range map[string]string{
		"[\n" + good:                                     "line 3: the file is cut off",
		good + good[:30]:                                 "line 2: the file is cut off",
		"[" + good + "[":                                 "line 2: a list begins within another",
		good + "Summary: 1":                              `line 2: found "Summary: 1" where a flow belongs`,
		good + `{"type":"F"}`:                            "line 2: the record lacks in_bytes or a time",
		good + `{"a" 1}`:                                 `line 2: no colon follows "a"`,
		"{\n\n\"proto\":256\n}":                          `line 3: proto is "256", which is not a whole number of up to 8 bits`,
		`{"src4_addr":"::1"}`:                            "is not an IPv4 address",
		`{"last":"yesterday"}`:                           "is not a time",
		`{"a":"` + strings.Repeat("x", bufferSize):       "longer than 128 KiB",
		strings.Replace(good, "192.0.2.1", "0.0.0.0", 1): "--exporter",
		strings.Replace(good, "2024", "1970", 1):         "clock was not set",
		"\x0c\xa5\x02\x00":                               "nfdump -r FILE -o json",
	} {
		if err := convert(utc, []byte(content)).err; err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q gives %v, want %q", content, err, want)
		}
	}
}

func TestNfdumpTimes(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	if err != nil {
		t.Fatal(err)
	}
	const noClock = `,"first":"1970-01-01T01:00:00.000","last":"1970-01-01T01:00:00.000"`
	r := convert(Options{Zone: paris}, []byte(object("03-31T01:59:59")+object("03-31T03:00:00")+
		object("06-01T23:00:00", `,"received":"2024-06-01T12:00:00.000"`)+object("06-01T23:00:00", noClock, `,"received":"2024-06-01T13:00:00.000"`)+
		object("10-27T01:59:00")+object("10-27T02:00:00")+object("10-27T02:29:00")+object("10-27T02:58:00")+
		object("10-27T02:59:50", `,"received":"2024-10-27T02:00:10.000"`)+object("10-27T02:20:00")+object("10-27T03:00:00")))
	r.want(t, func(f *schemas.Flow) string { return f.Time.Time().UTC().Format("01-02T15:04:05") },
		"03-31T00:59:59", "03-31T01:00:00", "06-01T10:00:00", "06-01T11:00:00",
		"10-26T23:59:00", "10-27T00:00:00", "10-27T00:29:00", "10-27T00:58:00", "10-27T00:59:50", "10-27T01:20:00", "10-27T02:00:00")
	if r.notes.Ambiguous != 5 {
		t.Errorf("%d times are called ambiguous", r.notes.Ambiguous)
	}
}

func TestNfdumpSamplingRatesAreRecovered(t *testing.T) {
	var text strings.Builder
	var want []string
	add := func(router, input, hour, rate, flows int) {
		for i := range flows {
			packets, size := 1+i%3, 61+7*i
			fmt.Fprintf(&text, `{"sampled":1,"last":"2024-03-01T%02d:00:00.000","ip4_router":"192.0.2.%d","input_snmp":%d,"in_packets":%d,"in_bytes":%d}`,
				hour, router, input, packets*rate, packets*size*rate)
			want = append(want, fmt.Sprintf("192.0.2.%d 03-01T%02d:00:00 %dx%d", router, hour, packets*size, rate))
		}
	}
	add(1, 1, 0, 1000, 30) // two samplers, of which one rate divides the other
	add(1, 2, 0, 2000, 30)
	add(1, 3, 0, 1000, 1) // a quiet port
	add(2, 1, 1, 1000, 30)
	add(2, 1, 2, 1000, 30) // the rate changes within an hour
	add(2, 1, 2, 4096, 30)
	add(2, 1, 3, 4096, 30)
	add(3, 1, 4, 65536, 2)
	// One flow of two packets looks like one of a packet, unless the config knows better.
	text.WriteString(object("03-01T05:00:00", `,"ip4_router":"192.0.2.4","sampled":1,"in_packets":200,"in_bytes":20000`))
	want = append(want, "192.0.2.4 03-01T05:00:00 200x100")
	convert(Options{Zone: time.UTC, Rate: func(a netip.Addr) uint32 { return map[byte]uint32{4: 100, 1: 10}[a.As4()[3]] }}, []byte(text.String())).want(t, summary, want...)
}

func TestNfdumpNATEventsStayEvents(t *testing.T) {
	r := convert(utc, []byte(`{"first":"1970-01-01T00:00:00.000","received":"2024-03-01T12:00:01.000","t_event":"2024-03-01T12:00:00.5","in_bytes":0,
"src4_addr":"100.64.0.1","src4_xlt_ip":"192.0.2.77","ip4_router":"192.0.2.1","nat_event_id":"16","pblock_start":"1024","pblock_end":"2047"}`))
	if r.want(t, summary); len(r.events) != 1 {
		t.Fatalf("%d events", len(r.events))
	}
	if e := r.events[0]; fmt.Sprint(e.InsideAddr, e.OutsideAddr, e.PortStart, e.PortEnd, e.EventTime.Time().Sub(noon)) != "100.64.0.1 192.0.2.77 1024 2047 5ms" {
		t.Errorf("the event is %+v", e)
	}
}

func FuzzNfdump(f *testing.F) {
	f.Add([]byte(fullRecord))
	f.Add([]byte(object("03-01T12:00:00", `,"sampled":1,"out_bytes":7,"t_event":"<unknown>.0"`)))
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, problem := range convert(utc, append([]byte("[]"), content...)).problems {
			if !strings.Contains(problem.Error(), "Tbit/s") {
				t.Errorf("a worker would refuse what was converted: %v", problem)
			}
		}
	})
}
