package filter

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weirflow/weir/schemas"
)

var columns, _ = schemas.FlowColumns([]schemas.CustomColumn{{Name: "interval", Kind: schemas.CustomNumber}}, nil)

func inlined(f Filter) string {
	var params Params
	sql := f.SQL(&params)
	return strings.ReplaceAll(params.Inline(sql), "`", "")
}

func TestSQL(t *testing.T) {
	for text, want := range map[string]string{
		" ": "true",
		"in_if_boundary = External AND Dst_AS in (AS15169, 13335)": "(in_if_boundary = 'external' AND dst_as IN [15169, 13335])",
		"proto=tcp or proto==17 and not DstPort<>080":              "(proto = 6 OR (proto = 17 AND NOT (NOT (dst_port = 80))))",
		"(tos = 0x10 or reverse = TRUE) and interval >= 5":         "((tos = 16 OR reverse = true) AND interval >= 5)",

		"src_addr in 10.1.2.3/8":         "(src_addr BETWEEN toIPv6('::ffff:10.0.0.0') AND toIPv6('::ffff:10.255.255.255'))",
		"exporter != 2001:DB8::1":        "NOT (exporter = toIPv6('2001:db8::1'))",
		"dst_prefix = 2001:db8::/127":    "((dst_addr BETWEEN toIPv6('2001:db8::') AND toIPv6('2001:db8::1')) AND dst_prefix_len = 127)",
		`dst_prefix = ""`:                "dst_prefix_len < 0",
		"dst_as_path has 174":            "has(dst_as_path, 174)",
		"dst_as_path not has (1, 65536)": "NOT (hasAny(dst_as_path, [1, 65536]))",
		"dst_as_path = '174 AS2'":        "dst_as_path = [174, 2]",
		"dst_communities has 65000:01":   "has(dst_communities, '65000:1')",
		"src_country in (de, in)":        "src_country IN ['DE', 'IN']",
		"src_mac = 0000.5E00.5301":       "src_mac = '00:00:5e:00:53:01'",
		"in_if_name like et_0/*":         `in_if_name ILIKE 'et\\_0/%'`,
		`site = “it's”`:                  `site = 'it\'s'`,
		`flow_end < "2026-01-02 3:04"`:   "flow_end < '2026-01-02 03:04:00.000'",

		"tcp_flags has SYN and tcp_flags not has (ack+psh, 4)":  "(bitAnd(tcp_flags, 2) = 2 AND NOT ((bitAnd(tcp_flags, 24) = 24 OR bitAnd(tcp_flags, 4) = 4)))",
		"tcp_flags in (syn-ack, 'fin, ack')":                    "tcp_flags IN [18, 17]",
		"Dst2ndAS = AS174 or dst_as_path[1] = dst_as":           "(arrayCompact(dst_as_path)[2] = 174 OR arrayCompact(dst_as_path)[1] = dst_as)",
		"src_port < dst_port and InIfProvider != OutIfProvider": "(src_port < dst_port AND NOT (in_if_provider = out_if_provider))",
		"dst_as_path has src_as or ttl = interval":              "(has(dst_as_path, src_as) OR ttl = interval)",
		"src_net_role = site or src_net_site = `site`":          "(src_net_role = 'site' OR src_net_site = site)",
		`in_if_name in ("out_if_name", in_1)`:                   "in_if_name IN ['out_if_name', 'in_1']",
		"src_addr/24 = 10.1.2.3":                                "(src_addr BETWEEN toIPv6('::ffff:10.1.2.0') AND toIPv6('::ffff:10.1.2.255'))",
	} {
		f, err := Parse(text, columns)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := inlined(f); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestParseErrorsPointAtTheMistake(t *testing.T) {
	for _, tc := range []struct{ text, place, message string }{
		{"site = é and dst_ass = 1", "dst_ass", "did you mean dst_as?"},
		{"dst_port = 70000", "70000", "from 0 to 65535"},
		{"proto = tpc", "tpc", "tcp"},
		{"dst_as has 1", "has", "an operator for dst_as"},
		{"dst_as not = 1", "=", "(in)"},
		{"site = and proto = 6", "and", "a value for site"},
		{"src_addr in 10.0.0.0/33", "10.0.0.0/33", "prefix"},
		{"direction = up", "up", "ingress"},
		{"dst_communities has 1:2:3", "1:2:3", "65000:1"},
		{`site = "abc`, `"abc`, "never closed"},
		{"tcp_flags has syn+akc", "syn+akc", "fin, syn, rst"},
		{"src_as = dst_addr", "dst_addr", "cannot be compared"},
		{"src_as = dst_ass", "dst_ass", "did you mean dst_as?"},
		{"src_addr/24 = dst_addr/16", "dst_addr/16", "cannot be compared"},
		{"src_addr/33/48 = ::", "src_addr/33/48", "up to 32"},
		{"src_as/24 = 1", "src_as/24", "not an address"},
		{"dst_as_path[0] = 1", "dst_as_path[0]", "from 1 to"},
		{"(proto = 6", "", "the filter ends"},
		{"proto in (6 17)", "17", `"," or ")"`},
		{"proto = 6 tos = 1", "tos", `"and" or "or"`},
		{strings.Repeat("(", MaxDepth+1) + "proto = 6", "proto", "nested more than 32"},
		{strings.Repeat("not ", 4000), "not", "nested more than 32"},
		{strings.Repeat(" ", MaxLength+1), "", "the limit is 16384"},
	} {
		_, err := Parse(tc.text, columns)
		e, ok := errors.AsType[*Error](err)
		if !ok {
			t.Errorf("%.40s: error %v", tc.text, err)
		} else if place := string([]rune(tc.text)[e.Start:e.End]); place != tc.place || !strings.Contains(e.Message, tc.message) {
			t.Errorf("%.40s: %q at %q, want %q at %q", tc.text, e.Message, place, tc.message, tc.place)
		}
	}
	_, err := Parse("proto = 6 and\tport = 1", columns)
	if want := "\n  proto = 6 and port = 1\n                ^^^^"; !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %s\nwant %s", err, want)
	}
}

func TestReverseAndColumns(t *testing.T) {
	f, _ := Parse("src_as = 1 and not out_if_name = a and dst_as_path has 2", columns)
	if got, want := inlined(f.Reverse(columns)), "(dst_as = 1 AND NOT (in_if_name = 'a') AND has(dst_as_path, 2))"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	raw, _ := Parse("proto = 6 or dst_prefix in 10.0.0.0/8", columns)
	if !f.InRollups() || raw.InRollups() || !slices.Equal(raw.Columns(), []string{"proto", "dst_addr", "dst_prefix_len"}) {
		t.Errorf("in rollups: %v and %v; columns %v", f.InRollups(), raw.InRollups(), raw.Columns())
	}
}

func TestComplete(t *testing.T) {
	for _, tc := range []struct{ text, want, replaces, lookup string }{
		{"DST_AS|", "dst_as dst_as_path", "DST_AS", ""},
		{"proto = 6 and (bound|xy", "in_if_boundary out_if_boundary", "boundxy", ""},
		{"dst_as_path |", "has = != not", "", ""},
		{"dst_port |", "= != in < <= > >= not", "", ""},
		{"dst_as_path not |", "has", "", ""},
		{"in_if_boundary=e|", "external", "e", ""},
		{"proto in (tcp, u|)", "udp", "u", ""},
		{"(site = 'é' |", "and or )", "", ""},
		{`site = "a b|`, "", `"a b`, "site"},
		{"tcp_flags has syn+a|", "syn+ack", "syn+a", ""},
		{"dst_as_path[|", "dst_as_path[1] dst_as_path[2] dst_as_path[3]", "dst_as_path[", ""},
		{"src_port < dst_port|", "dst_port dst_port_nat", "dst_port", "src_port"},
		{"src_addr/20 = dst|", "dst_addr/20 dst_addr_nat/20", "dst", "src_addr/20"},
		{"nothing = |", "", "", ""},
	} {
		before, after, _ := strings.Cut(tc.text, "|")
		c := Complete(before+after, len([]rune(before)), columns)
		var got []string
		for _, s := range c.Suggestions {
			got = append(got, s.Text)
		}
		replaces, lookup := string([]rune(before + after)[c.Start:c.End]), ""
		if c.Lookup != nil {
			lookup = c.Lookup.Name
		}
		if strings.Join(got, " ") != tc.want || replaces != tc.replaces || lookup != tc.lookup {
			t.Errorf("%s: offers %q for %q, looks up %q", tc.text, got, replaces, lookup)
		}
	}
}

func TestCompleteKeepsTheRestOfTheFilter(t *testing.T) {
	for text, want := range map[string]string{
		"in_if_name = |":                                            "",
		"site = a and in_if_name = e|":                              "site",
		"in_if_name = | and site = a and proto = 6":                 "proto site",
		"site = a or proto = 6 and in_if_name = or|":                "proto",
		"site = a and (proto = 6 or in_if_name = |":                 "site",
		"(in_if_name in (a, |, c) and ttl = 1) and not site = a":    "site ttl",
		"(site = a or ttl = 1) and not (in_if_name = |) or tos = 1": "site ttl",
		"site = a and in_if_name = | and ttl = 1 and (tos = 1 or":   "site ttl",
		`site = a and in_if_name = "b|`:                             "site",
	} {
		before, after, _ := strings.Cut(text, "|")
		read := Complete(before+after, len(before), columns).Among.Columns()
		if slices.Sort(read); strings.Join(read, " ") != want {
			t.Errorf("%s: values are looked up under conditions on %q, want %q", text, read, want)
		}
	}
}

// FuzzParse checks that nothing typed reaches the SQL but as a parameter, and
// that any text can be quoted.
func FuzzParse(f *testing.F) {
	f.Add("in_if_boundary = external and dst_as in (AS15169, 13335) and src_addr in ::/0 and dst_as_path has 174", 20)
	f.Add(`not (site like "a\"'; --*" or dst_prefix != 10.0.0.0/8) and time > 1h`, 18)
	f.Add("tcp_flags has syn+ack and src_addr/24/56 != dst_addr/24/56 or dst_as_path[2] = src_as or site = `site`", 17)
	derivations := regexp.MustCompile(`toIPv6\('[:f.0-9]+'\)|\b\d+\b`)
	words := regexp.MustCompile(`[^ (),\[\]` + "`]+")
	keywords := strings.Fields("true AND OR NOT IN BETWEEN ILIKE has hasAny match tupleElement IPv6CIDRToRange multiIf arrayCompact bitAnd = < <= > >= src_prefix_len dst_prefix_len")
	f.Fuzz(func(t *testing.T, text string, cursor int) {
		if c := Complete(text, cursor, columns); c.Start > c.End || c.End > len([]rune(text)) || c.Among.SQL(new(Params)) == "" {
			t.Fatalf("completion replaces %d to %d", c.Start, c.End)
		}
		if got := scan(Quote(text), 0); got.text != text {
			t.Fatalf("%q is read back as %q", text, got.text)
		}
		if quoted, err := Parse("site = "+Quote(text), columns); err == nil && len(quoted.Columns()) != 1 {
			t.Fatalf("%q is taken for a column", text)
		}
		parsed, err := Parse(text, columns)
		if err != nil {
			if strings.ContainsRune(err.Error(), '\x1b') {
				t.Fatalf("the error could steer a terminal: %q", err)
			}
			return
		}
		sql := derivations.ReplaceAllString(placeholder.ReplaceAllString(parsed.SQL(new(Params)), ""), "")
		for _, word := range words.FindAllString(sql, -1) {
			if columns.Find(word) == nil && !slices.Contains(keywords, word) {
				t.Fatalf("%q in %s", word, sql)
			}
		}
	})
}

func TestFixesWantsOneValueWhateverElseHolds(t *testing.T) {
	for text, want := range map[string]bool{
		"exporter = 192.0.2.1": true, "proto = 6 and (dst_as = 1 and exporter in (192.0.2.1))": true,
		"": false, "exporter in 192.0.2.0/24": false, "exporter != 192.0.2.1": false, "exporter not in (192.0.2.1)": false,
		"exporter = 192.0.2.1 or proto = 6": false, "exporter in (192.0.2.1, 192.0.2.2)": false,
	} {
		if f, err := Parse(text, columns); err != nil || f.Fixes("exporter") != want {
			t.Errorf("%q: want %v, and the error is %v", text, want, err)
		}
	}
}

func TestHintsOfferWhatWasLikelyMeant(t *testing.T) {
	for text, want := range map[string]string{
		"site = é and DstASPath = AS174 or ttl = 1":                          "site = é and dst_as_path has 174 or ttl = 1",
		"dst_communities != 65000:1":                                         "dst_communities not has 65000:1",
		"src_country = dst_contry":                                           "src_country = dst_country",
		`dst_as_path = "174" or dst_as_path has 1 or in_if_name = in_uplink`: "",
	} {
		f, err := Parse(text, columns)
		var got string
		for _, h := range f.Hints() {
			got = string([]rune(text)[:h.Start]) + h.Instead + string([]rune(text)[h.End:])
		}
		if got != want || err != nil {
			t.Errorf("%s: offers %q, want %q; error %v", text, got, want, err)
		}
	}
}

func TestPairsOfColumnsHoldInMemoryToo(t *testing.T) {
	names, rows := []string{"in_if", "out_if", "in_if_provider", "out_if_provider"}, [][]string{{"9", "10", "a", "a"}, {"10", "9", "a", "b"}, {"7", "7", "b", "a"}}
	for text, want := range map[string][]int{"in_if <= out_if": {0, 2}, "in_if_provider != out_if_provider": {1, 2}, "in_if = out_if or in_if = 9": {0, 2}} {
		f, _ := Parse(text, columns)
		if got := NewRows(names, rows).Match(f.Inbound(columns)); !slices.Equal(got, want) {
			t.Errorf("%s matches %v, want %v", text, got, want)
		}
		for i, row := range rows {
			if f.Holds()(func(name string) (string, bool) { return row[slices.Index(names, name)], true }) != slices.Contains(want, i) {
				t.Errorf("%s is misjudged for %v", text, row)
			}
		}
	}
	f, _ := Parse("src_net_tenant = in_if_provider", columns)
	if got := f.Certain(new(Params), func(c *schemas.Column) bool { return c.Name == "src_net_tenant" }); strings.Contains(got, "provider") {
		t.Errorf("one column of two decides: %s", got)
	}
	if got := inlined(f.Reverse(columns)); got != "dst_net_tenant = out_if_provider" {
		t.Errorf("reversed: %s", got)
	}
}

// The examples are the lines of the page's code block, and the code spans that start with a column.
func TestManualsExamplesParse(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reference/filters.md")
	if err != nil {
		t.Fatal(err)
	}
	before, rest, _ := strings.Cut(string(page), "```\n")
	block, after, _ := strings.Cut(rest, "\n```")
	filters, names := strings.Split(block, "\n"), 0
	sided := regexp.MustCompile(`^(src|dst|in|out)_\w`)
	for _, span := range regexp.MustCompile("``(.+?) ``|`([^`]+)`").FindAllStringSubmatch(before+after, -1) {
		switch code := span[1] + span[2]; {
		case !sided.MatchString(code):
		case strings.Contains(code, " "):
			filters = append(filters, code)
		default:
			names++
			if _, err := FindColumn(code, columns); err != nil {
				t.Error(err)
			}
		}
	}
	for _, text := range filters {
		if _, err := Parse(text, columns); err != nil {
			t.Error(err)
		}
	}
	if len(filters) < 10 || names < 5 {
		t.Errorf("found only %d filters and %d columns", len(filters), names)
	}
}
