package routeview

import (
	"testing"

	"github.com/weirflow/weir/schemas"
)

func TestParseRD(t *testing.T) {
	for text, want := range map[string]schemas.RD{
		"0": 0, "0:0": 0, " 65000:4294967295 ": 65000<<32 | 0xffffffff, "AS65000:1": 65000<<32 | 1,
		"192.0.2.1:7": 0x0001_c0000201_0007, "4200000000:7": 0x0002_fa56ea00_0007, "1.10:7": 0x0002_0001000a_0007,
	} {
		if got, err := ParseRD(text); got != want || err != nil {
			t.Errorf("%q gives %#x, %v", text, uint64(got), err)
		}
	}
	for _, text := range []string{"", "65000", ":1", "65000:", "4200000000:65536", "192.0.2.1:65536", "2001:db8::1:5", "red:1"} {
		if rd, err := ParseRD(text); err == nil {
			t.Errorf("%q gives %v", text, rd)
		}
	}
}

func FuzzRDReadsBack(f *testing.F) {
	for _, rd := range []uint64{0, 1<<48 | 5, 2<<48 | 65000<<16 | 1, 2<<48 | 1<<40, 9 << 48} {
		f.Add(rd, "1:1")
	}
	f.Fuzz(func(t *testing.T, raw uint64, text string) {
		typed, _ := ParseRD(text)
		for _, rd := range []schemas.RD{schemas.RD(raw), typed} {
			if got, err := ParseRD(rd.String()); got != rd.Canonical() || err != nil {
				t.Errorf("%v reads back as %#x, %v", rd, uint64(got), err)
			}
		}
	})
}
