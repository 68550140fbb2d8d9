package textparse

import "testing"

func TestASN(t *testing.T) {
	for text, want := range map[string]uint32{
		"": 0, "65000": 65000, " as 65000 ": 65000, "ASN65000": 65000, "4294967295": 4294967295,
		"1.10": 65546, "64512.1": 4227858433, "174.0": 174, "65000.00": 65000,
		"65,000": 65000, "4\u00a0200\u00a0000\u00a0001": 4200000001, "6.5000E+04": 65000, "6.45120e4": 64512,
	} {
		if got, err := ASN(text); got != want || err != nil {
			t.Errorf("ASN(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"AS", "-1", "4294967296", "n/a", "65.000", "300.000", "3.356", "3.0", "4.2E+09", "65536.1", "1.65536", "65,00"} {
		if got, err := ASN(text); err == nil {
			t.Errorf("ASN(%q) = %d, want an error", text, got)
		}
	}
}

func TestPrefix(t *testing.T) {
	for text, want := range map[string]string{
		" 192.0.2.77/24 ": "192.0.2.0/24", "2001:DB8::1": "2001:db8::1/128", "::ffff:10.1.2.3/104": "10.0.0.0/8",
		"10/8": "invalid Prefix", "10.0.0.0/33": "invalid Prefix",
	} {
		if got, err := Prefix(text); got.String() != want || (err == nil) != got.IsValid() {
			t.Errorf("Prefix(%q) = %v, %v; want %s", text, got, err, want)
		}
	}
}
