package schemas

import (
	"bytes"
	"errors"
	"net/netip"
	"reflect"
	"testing"
)

var (
	someDatagram = Datagram{
		Time: 1_700_000_000_123_456_789, Site: "ams", Source: netip.MustParseAddrPort("192.0.2.1:50000"),
		Stream: 7, Sequence: 9, Shift: -5, Payload: []byte("payload"),
	}
	someBMP = BMPRecord{
		Time: 5, Router: RouterID{"core", netip.MustParseAddr("2001:db8::1")}, Kind: BMPMessages,
		Session: 3, Sequence: 4, Payload: []byte("message"),
	}
)

func TestRecordsRoundTrip(t *testing.T) {
	var d Datagram
	if err := d.ParseRecord(someDatagram.AppendRecord(nil)); err != nil || !reflect.DeepEqual(d, someDatagram) {
		t.Errorf("got %+v, %v", d, err)
	}
	for _, want := range []BMPRecord{someBMP, {Kind: BMPTable, Payload: []byte("the zero router")}} {
		var r BMPRecord
		if err := r.ParseRecord(want.AppendRecord(nil)); err != nil || !reflect.DeepEqual(r, want) {
			t.Errorf("got %+v, %v; want %+v", r, err, want)
		}
	}
}

func TestIsTickSurvivesARoundTrip(t *testing.T) {
	var d Datagram
	if err := d.ParseRecord(Tick(5).AppendRecord(nil)); err != nil || !d.IsTick() || d.Time != 5 {
		t.Errorf("got %+v, %v", d, err)
	}
	// An import ends each exporter's datagrams with an empty one.
	if d = (Datagram{Site: "ams", Source: someDatagram.Source, Stream: 2}); d.IsTick() {
		t.Error("the end of an import is taken for a tick")
	}
}

func TestUnreadableRecords(t *testing.T) {
	whole := someDatagram.AppendRecord(nil)
	for n := range len(whole) - len(someDatagram.Payload) {
		if err := new(Datagram).ParseRecord(whole[:n]); !errors.Is(err, ErrRecord) {
			t.Errorf("%d bytes: %v", n, err)
		}
	}
	whole[0]++
	if err := new(Datagram).ParseRecord(whole); !errors.Is(err, ErrRecord) {
		t.Errorf("a later version: %v", err)
	}
}

func FuzzRecords(f *testing.F) {
	f.Add(someDatagram.AppendRecord(nil))
	f.Add(someBMP.AppendRecord(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		var d Datagram
		if d.ParseRecord(b) == nil && !bytes.Equal(d.AppendRecord(nil), b) {
			t.Errorf("%+v is written differently", d)
		}
		var r, again BMPRecord
		if r.ParseRecord(b) == nil && (again.ParseRecord(r.AppendRecord(nil)) != nil || !reflect.DeepEqual(r, again)) {
			t.Errorf("%+v reads back as %+v", r, again)
		}
	})
}

func TestValuesAsText(t *testing.T) {
	for want, value := range map[string]interface{ String() string }{
		"0:0":               RD(0),
		"65000:100000":      RD(65000<<32 | 100000),
		"192.0.2.1:7":       RD(1<<48 | 0xc0000201<<16 | 7),
		"4200000000:9":      RD(2<<48 | 4200000000<<16 | 9),
		"65000:1":           Community(65000<<16 | 1),
		"4200000000:1:2":    LargeCommunity{4200000000, 1, 2},
		"02:00:5e:00:53:01": MAC(0x02005e005301),
	} {
		if got := value.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
