package rtr

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/rpki"
)

// PDUs of session 7, written out from the RFC's diagrams.
const (
	askAll    = "0102000000000008"
	askSince1 = "010100070000000c00000001"
	response  = "0103000700000008"
	addA      = "0104000000000014" + "01181900" + "c0000200" + "0000fbf4"
	removeA   = "0104000000000014" + "00181900" + "c0000200" + "0000fbf4"
	addB      = "0106000000000020" + "01203000" + "20010db8000000000000000000000000" + "00000000"
	key       = "010901000000000c00000000"
	end       = "0107000700000018" + "00000001" + "0000003c" + "0000001e" + "00000258"
	notify    = "010000070000000c00000002"
	reset     = "0108000000000008"
	a, b      = "192.0.2.0/24-25 AS64500", "2001:db8::/32-48 AS0"
)

func scripted(tb testing.TB, script string) (*Session, *bytes.Buffer) {
	in, err := hex.DecodeString(script)
	if err != nil {
		tb.Fatal(err)
	}
	var out bytes.Buffer
	return NewSession(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(in), &out}, 1), &out
}

func TestSession(t *testing.T) {
	const first, times = response + addA + key + end, " 1m0s 10m0s}"
	for _, tc := range []struct {
		name, script string
		syncs        int
		want, sent   string
	}{
		{"whole set", notify + first, 1, "{[" + a + "]" + times, askAll},
		{"change", first + notify + response + addB + removeA + end, 2, "{[" + b + "]" + times, askAll + askSince1},
		{"changes that cancel", first + response + removeA + addA + end, 2, "{[" + a + "]" + times, askAll + askSince1},
		{"cache reset", first + reset + response + addB + end, 2, "{[" + b + "]" + times, askAll + askSince1 + askAll},
		{"version 0", "0003000700000008" + "00" + addA[2:] + "000700070000000c00000001" + "0003000700000008" + "000700070000000c00000001", 2,
			"{[" + a + "] 1h0m0s 2h0m0s}", askAll + "00" + askSince1[2:]},
		{"version refused", "000a000400000010" + "0000000000000000", 1, ErrVersion.Error(), askAll},
		{"no data", "010a000200000010" + "0000000000000000", 1, "no data yet", askAll},
		{"version changes", response + "00" + addA[2:], 1, "version 0", askAll + "010a0008"},
		{"another session", first + "0103000800000008", 2, "from 7 to 8", askAll + askSince1 + "010a0000"},
		{"duplicate", first + response + addA, 2, "again", askAll + askSince1 + "010a0007"},
		{"unknown withdrawal", response + removeA, 1, "had not announced", askAll + "010a0006"},
		{"bad maximum length", response + strings.Replace(addA, "1819", "1817", 1), 1, "maximum length 23", askAll + "010a0000"},
		{"not RTR", hex.EncodeToString([]byte("SSH-2.0-OpenSSH")), 1, "plain RTR", askAll + "010a0000"},
	} {
		s, out := scripted(t, tc.script)
		var got string
		for range tc.syncs {
			data, err := s.Sync()
			if got = fmt.Sprint(data); err != nil {
				got = err.Error()
			}
		}
		sent := hex.EncodeToString(out.Bytes())
		if strings.Contains(tc.sent, "010a") { // of an Error Report, only the code is compared
			sent = sent[:min(len(sent), len(tc.sent))]
		}
		if !strings.Contains(got, tc.want) || sent != tc.sent {
			t.Errorf("%s: got %s after sending %s", tc.name, got, sent)
		}
	}
}

func TestSessionGivesNothingWithoutEndOfData(t *testing.T) {
	const whole = response + addA + addB + end
	for n := len(response); n < len(whole); n += 2 {
		s, _ := scripted(t, whole[:n])
		if data, err := s.Sync(); !errors.Is(err, rpki.ErrCutOff) || data.Set != nil {
			t.Fatalf("%d bytes give %v, %v", n/2, data, err)
		}
	}
}

func TestSessionRemembersANotifyWithinAnAnswer(t *testing.T) {
	for script, want := range map[string]error{response + addA + notify + end: nil, response + addA + end: io.EOF} {
		s, _ := scripted(t, script)
		if _, err := s.Sync(); err != nil || !errors.Is(s.Wait(), want) {
			t.Errorf("Sync gives %v, and Wait %v; want %v", err, s.Wait(), want)
		}
	}
}

func FuzzSession(f *testing.F) {
	seed, _ := hex.DecodeString(response + addA + key + end + notify + response + removeA + addB + end + reset + "010a0001000000110000000000000001" + "78")
	f.Add(seed)
	f.Fuzz(func(t *testing.T, script []byte) {
		s, _ := scripted(t, hex.EncodeToString(script))
		for data, err := s.Sync(); err == nil; data, err = s.Sync() {
			if data.Refresh <= 0 || data.Refresh >= data.Expire {
				t.Fatalf("got %v", data)
			}
		}
	})
}
