package schemas

import (
	"net/netip"
	"reflect"
	"testing"
)

func FuzzPoll(f *testing.F) {
	report := CounterReport{
		Exporter: ExporterID{Site: "ams", Addr: netip.MustParseAddr("192.0.2.1")}, Source: CountersGNMI, Origin: "core",
		Readings: []CounterReading{{CounterValues{Time: 7, Index: 1, In: Counts{1, 2, 3, 4}, Down: true}, "et-1"}, {CounterValues{Index: 2, Epoch: 9}, ""}},
	}
	d := report.Datagram(1)
	var read CounterReport
	if err := read.ParsePoll(d); err != nil || !d.IsPoll() || !reflect.DeepEqual(read, report) {
		f.Fatalf("read %+v, %v", read, err)
	}
	if (&Datagram{Stream: 1, Payload: d.Payload}).IsPoll() {
		f.Error("a sender can forge a poll")
	}
	if read.ParsePoll(&Datagram{Payload: d.Payload[:len(d.Payload)-1]}) == nil {
		f.Error("a cut poll was read")
	}
	f.Add(d.Payload)
	f.Fuzz(func(t *testing.T, b []byte) {
		var first, second CounterReport
		if first.ParsePoll(&Datagram{Payload: b}) == nil && (second.ParsePoll(first.Datagram(0)) != nil || !reflect.DeepEqual(first, second)) {
			t.Errorf("%+v became %+v", first, second)
		}
	})
}
