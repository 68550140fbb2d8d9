package rpki

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/schemas"
)

const (
	fromRPKIClient = `{"metadata": {"buildtime": "2026-12-24T03:12:00Z", "vrps": 4, "uniquevrps": 3}, "roas": [
		{"asn": 64500, "prefix": "192.0.2.0/24", "maxLength": 25, "ta": "ripe", "expires": 2000},
		{"asn": 0, "prefix": "2001:db8::/32", "maxLength": 128, "ta": "apnic", "expires": 3000},
		{"asn": 4200000000, "prefix": "10.0.0.0/8", "maxLength": 8, "ta": "arin", "expires": 1000}], "bgpsec_keys": [], "aspas": []}`
	fromRoutinator = `{"metadata": {"generated": 1798081920, "generatedTime": "2026-12-24T03:12:00Z"}, "roas": [
		{"asn": "AS64500", "prefix": "192.0.2.0/24", "maxLength": 25, "ta": "ripe"},
		{"asn": "AS64500", "prefix": "192.0.2.0/24", "maxLength": 25, "source": [{"type": "roa", "tal": "arin"}]},
		{"asn": "AS0", "prefix": "2001:DB8::/32", "maxLength": 128, "ta": "apnic"},
		{"asn": "AS4200000000", "prefix": "10.0.0.0/8", "ta": "arin"}]}`
)

func parsed(tb testing.TB, text string, at int64) Set {
	tb.Helper()
	f, err := ParseFile([]byte(text))
	if err != nil || !f.Built.Equal(time.Date(2026, 12, 24, 3, 12, 0, 0, time.UTC)) {
		tb.Fatalf("got %+v, %v", f, err)
	}
	set, _, _ := f.At(time.Unix(at, 0))
	return set
}

func TestParseFileReadsBothValidators(t *testing.T) {
	const want = "[10.0.0.0/8-8 AS4200000000 192.0.2.0/24-25 AS64500 2001:db8::/32-128 AS0]"
	for _, text := range []string{fromRPKIClient, fromRoutinator, "\ufeff" + fromRoutinator} {
		if got := fmt.Sprint(parsed(t, text, 999)); got != want {
			t.Errorf("got %s", got)
		}
	}
	if got := fmt.Sprint(parsed(t, fromRPKIClient, 2000)); got != "[2001:db8::/32-128 AS0]" {
		t.Errorf("after two have expired, got %s", got)
	}
}

func TestParseFileRefusesEveryCutAndBadEntry(t *testing.T) {
	for n := range len(fromRPKIClient) {
		if _, err := ParseFile([]byte(fromRPKIClient[:n])); !errors.Is(err, ErrCutOff) {
			t.Fatalf("the first %d bytes give %v", n, err)
		}
	}
	for text, want := range map[string]string{
		`{"roas": []}`:               "empty",
		`{"vrps": []}`:               `no list "roas"`,
		"ASN,IP Prefix,Max Length\n": "not the JSON",
		strings.Replace(fromRPKIClient, `"uniquevrps": 3`, `"uniquevrps": 4`, 1): "cut off",
		`{"roas": [{"prefix": "10.0.0.0/8"}]}`:                                   "entry 1 of roas: 10.0.0.0/8 has no asn",
		`{"roas": [{"prefix": "10.0.0.1/8", "asn": 1}]}`:                         "bits set",
		`{"roas": [{"prefix": "10.0.0.0/8", "asn": 1, "maxLength": 7}]}`:         "maximum length 7",
		`{"roas": [{"prefix": "10.0.0.0/8", "asn": 1, "maxLength": 33}]}`:        "maximum length 33",
		`{"roas": [{"prefix": "10.0.0.0/8", "asn": 4294967296}]}`:                "4294967296",
	} {
		if _, err := ParseFile([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s gives %v, want %q", text, err, want)
		}
	}
}

func TestCheckNextRefusesALargeSetThatHalves(t *testing.T) {
	for _, tc := range []struct {
		inForce, next int
		want          error
	}{{0, 0, ErrEmpty}, {5, 0, ErrEmpty}, {5, 1, nil}, {1000, 500, nil}, {1000, 499, ErrCutOff}} {
		if err := CheckNext(tc.inForce, make(Set, tc.next)); !errors.Is(err, tc.want) {
			t.Errorf("%+v: %v", tc, err)
		}
	}
}

func TestHistoryChecksAChangesBaseAndForgetsOldSets(t *testing.T) {
	all, at := parsed(t, fromRoutinator, 0), func(n int64) time.Time { return time.Unix(n, 0) }
	var h History
	state := func(n int64) schemas.RPKIState {
		return h.Table().RouteState(netip.MustParsePrefix("10.0.0.0/8"), 1, false, schemas.At(at(n)))
	}
	for _, tc := range []struct {
		*Update
		want error
	}{
		{Change("a", nil, all, at(5), at(100)), ErrOtherBase},
		{Snapshot("a", all, at(10), at(100)), nil},
		{Change("a", all, all[1:], at(20), at(100)), nil},
		{Change("a", all, all[:1], at(21), at(22)), ErrOtherBase},
	} {
		if err := h.Apply(tc.Update); !errors.Is(err, tc.want) {
			t.Fatalf("at %v: %v", tc.Time.Unix(), err)
		}
	}
	if got := fmt.Sprint([]any{state(9), state(19), state(99), state(100)}); got != "[ invalid not_found ]" {
		t.Errorf("got %s", got)
	}
	h.Forget(at(30))
	if err := h.Apply(Change("a", all[1:], all[2:], at(40), at(100))); err != nil || state(19) != 0 || state(30) != schemas.RPKINotFound || len(h.sources[0].entries) != 2 {
		t.Errorf("after forgetting: %v, %q, %q, %v", err, state(19), state(30), h.sources[0].entries)
	}
}

// The bytes and the digest are stored, so neither may change.
func TestUpdateKeepsItsStoredForm(t *testing.T) {
	all := parsed(t, fromRoutinator, 0)
	const want = "00" + "00000001" + "00000002" + "3fe1a9a25f84becc" + "00000001" + "00000001" + "0001" + "61" + "040808fa56ea000a" + "0620800000000020010db8"
	if got := fmt.Sprintf("%x", Change("a", all[:2], all[1:], time.Unix(1, 0), time.Unix(2, 0)).Append(nil)); got != want {
		t.Errorf("got %s", got)
	}
}

func FuzzParseFile(f *testing.F) {
	f.Add([]byte(fromRPKIClient))
	f.Add([]byte(fromRoutinator))
	f.Fuzz(func(t *testing.T, data []byte) {
		if file, err := ParseFile(data); err == nil {
			set, _, _ := file.At(time.Time{})
			if _, err := ParseUpdate(Snapshot("a", set, time.Time{}, time.Time{}).Append(nil)); err != nil {
				t.Fatal(err)
			}
		}
	})
}

func FuzzParseUpdate(f *testing.F) {
	all := parsed(f, fromRoutinator, 0)
	f.Add(Change("a", all[:2], all[1:], time.Unix(1, 0), time.Unix(2, 0)).Append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		const afterTimes = 9 // the last second is not kept
		if u, err := ParseUpdate(data); err == nil && !bytes.Equal(u.Append(nil)[afterTimes:], data[afterTimes:]) {
			t.Fatalf("%x is written as %x", data, u.Append(nil))
		}
	})
}
