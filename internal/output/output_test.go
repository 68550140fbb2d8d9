package output

import (
	"math"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func render(t *testing.T, format Format, columns []string, rows ...[]any) string {
	t.Helper()
	var out strings.Builder
	w := New(&out, format, columns...)
	for _, row := range rows {
		if err := w.Row(row...); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestFormats(t *testing.T) {
	columns := []string{"addr", "bytes", "path", "note"}
	rows := [][]any{
		{net.ParseIP("::ffff:192.0.2.1"), Shown{1500, "1.5 kB"}, []uint32{174, 3356}, "=cmd()"},
		{netip.MustParseAddr("2001:db8::1"), -7, []uint32{}, "a\t\"b\"\x1b[2J\u009b"},
	}
	for format, want := range map[Format]string{
		Table: "addr          bytes  path        note\n" +
			"192.0.2.1    1.5 kB  [174,3356]  =cmd()\n" +
			"2001:db8::1      -7  []          a\\t\"b\"\\x1b[2J\\u009b\n",
		JSON: `{"addr":"192.0.2.1","bytes":1500,"path":[174,3356],"note":"=cmd()"}` + "\n" +
			`{"addr":"2001:db8::1","bytes":-7,"path":[],"note":"a\t\"b\"\u001b[2J\u009b"}` + "\n",
		CSV: "addr,bytes,path,note\n192.0.2.1,1500,\"[174,3356]\",'=cmd()\n2001:db8::1,-7,[],\"a\t\"\"b\"\"\x1b[2J\u009b\"\n",
		TSV: "addr\tbytes\tpath\tnote\n192.0.2.1\t1500\t[174,3356]\t=cmd()\n2001:db8::1\t-7\t[]\ta\\t\"b\"\x1b[2J\u009b\n",
	} {
		if got := render(t, format, columns, rows...); got != want {
			t.Errorf("%s:\n%q\nwant\n%q", format, got, want)
		}
	}
}

func TestValues(t *testing.T) {
	seven := uint8(7)
	for _, tc := range []struct {
		value any
		want  string
	}{
		{(*string)(nil), "null"},
		{&seven, "7"},
		{uint64(math.MaxUint64), "18446744073709551615"},
		{math.Inf(1), `"inf"`},
		{float32(0.1), "0.1"},
		{netip.Addr{}, `""`},
		{time.Date(2026, 12, 24, 14, 0, 0, 0, time.FixedZone("", 3600)), `"2026-12-24T13:00:00Z"`},
		{map[uint8][]string{2: {"b"}, 1: nil}, `{"1":[],"2":["b"]}`},
	} {
		if got := render(t, JSON, []string{"v"}, []any{tc.value}); got != `{"v":`+tc.want+"}\n" {
			t.Errorf("%#v printed as %s, want %s", tc.value, got, tc.want)
		}
	}
}

func TestWriterEscapesControlCharactersForATerminal(t *testing.T) {
	for _, format := range []Format{CSV, TSV} {
		var out strings.Builder
		w := New(&out, format, "v")
		w.terminal = true
		_ = w.Row("\x1b]0;title\a\xff\u202e")
		if err := w.Close(); err != nil || out.String() != "v\n"+`\x1b]0;title\a\xff\u202e`+"\n" {
			t.Errorf("%s: %q, %v", format, out.String(), err)
		}
	}
}

func TestTableStreamsLongOutput(t *testing.T) {
	var out strings.Builder
	w := New(&out, Table, "n")
	for i := range 3 * tableRows {
		_ = w.Row(i)
	}
	if out.Len() == 0 {
		t.Error("nothing was printed before Close")
	}
	if err := w.Close(); err != nil || strings.Count(out.String(), "\n") != 3*tableRows+1 {
		t.Errorf("%d lines, %v", strings.Count(out.String(), "\n"), err)
	}
}
