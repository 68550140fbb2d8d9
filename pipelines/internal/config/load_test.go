package config

import (
	"bytes"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func saveFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "weir.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, text string, sets ...string) *Config {
	t.Helper()
	c, err := Source{File: saveFile(t, text), Sets: sets}.Load()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func shown(t *testing.T, c *Config) string {
	t.Helper()
	var b bytes.Buffer
	if err := c.WriteYAML(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestLayersOverrideInOrder(t *testing.T) {
	t.Setenv("WEIR_LOG__LEVEL", "warn")
	t.Setenv("WEIR_SITE", "env")
	t.Setenv("WEIR_CORPUS", "/not/a/setting")
	t.Setenv("WEIR_KAFKA_PORT", "tcp://10.0.0.1:9092")
	c := mustLoad(t, "site: file\nlog: {level: debug, format: json}\ncollect: {flow_listen: [':1']}", "site=flag")
	got := fmt.Sprint(c.Site, " ", c.Log, c.Collect.FlowListen, c.Collect.BMPListen)
	if want := "flag {warn json} [:1]:10179"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestListsAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string][]string{
		"a:1,b:2":                {"a:1", "b:2"},
		" a:1, b:2, ":            {"a:1", "b:2"},
		"[a:1, b:2]":             {"a:1", "b:2"},
		`["a:1", 'b:2']`:         {"a:1", "b:2"},
		"[:2055, :4739]":         {":2055", ":4739"},
		"[:2055]":                {":2055"},
		":2055":                  {":2055"},
		"[::1]:2055":             {"[::1]:2055"},
		"[::1]:2055,[::2]:9":     {"[::1]:2055", "[::2]:9"},
		"[[::1]:2055, [::2]:9] ": {"[::1]:2055", "[::2]:9"},
		"[]":                     nil,
		"":                       nil,
	} {
		if got := mustLoad(t, "", "collect.flow_listen="+typed).Collect.FlowListen; !slices.Equal(got, want) {
			t.Errorf("--set of %q gives %q, want %q", typed, got, want)
		}
	}
	t.Setenv("WEIR_KAFKA__BROKERS", "a:1,b:2")
	t.Setenv("WEIR_ENRICH__SAMPLING", "[{subnet: 10.1.2.3/8, force: 100}]")
	c := mustLoad(t, "", "log={level: error}", "kafka.sasl={mechanism: plain, username: u}", "kafka.sasl.password={a, 0123: #")
	got := fmt.Sprintln(c.Kafka.Brokers, c.Enrich.Sampling[0].Subnet, c.Enrich.Sampling[0].Force, c.Log, string(c.Kafka.SASL.Password))
	if want := "[a:1 b:2] 10.0.0.0/8 100 {error text} {a, 0123: #\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

const cleanFile = `site: ams
kafka:
  brokers: [a:1]
  retention: 48h
  tls:
    enabled: true
enrich:
  networks:
    prefixes:
      - prefix: 192.0.2.0/24
        name: Zürich
        asn: 65000
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanFile)
	if err != nil {
		t.Fatal(err)
	}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanFile) }
	want := shown(t, mustLoad(t, cleanFile))
	if !strings.Contains(want, "asn: 65000") || !strings.Contains(want, "retention: 2d") {
		t.Fatalf("the clean file gives:\n%s", want)
	}
	for name, text := range map[string]string{
		"BOM":            "\ufeff" + cleanFile,
		"CRLF":           edit("\n", "\r\n"),
		"UTF-16":         utf16,
		"key case":       edit("kafka:", "Kafka:", "asn:", "ASN:"),
		"empty sections": cleanFile + "collect:\nlog: {}\nhttp:\n  listen:\n",
		"other forms":    edit("65000", "AS65000", ".0/24", ".77/24", "48h", "2d", "true", "Yes"),
		"dotted keys":    edit("  tls:\n    enabled", "kafka.tls.enabled"),
		"documents":      "---\n" + edit("enrich:", "---\nenrich:") + "---\n",
		"a lone item":    edit("- prefix", "  prefix"),
		"merge key":      edit("name: Zürich", "<<: {name: Zürich, asn: 1}"),
	} {
		if got := shown(t, mustLoad(t, text)); got != want {
			t.Errorf("%s gives:\n%s", name, got)
		}
	}
}

func TestLoadErrorsAreOneLineEachAndSayWhere(t *testing.T) {
	for _, tc := range []struct{ file, set, variable, want string }{
		{file: "kafka:\n  brokrs: [a:1]", want: `weir.yaml:2: unknown key "kafka.brokrs"; did you mean "kafka.brokers"?`},
		{file: "brokers: [a:1]", want: `did you mean "kafka.brokers"?`},
		{file: "kafak:\n  brokers: []", want: `weir.yaml:1: unknown key "kafak"; did you mean "kafka"?`},
		{file: "enrich:\n  sampling:\n  - forse: 1", want: `:3: unknown key "enrich.sampling[0].forse"; did you mean "enrich.sampling[0].force"?`},
		{file: "kafka:\n  retention: 30", want: "weir.yaml:2: kafka.retention: 30 has no unit; write 30s"},
		{file: "kafka:\n\n  partitions: many", want: `weir.yaml:3: kafka.partitions: "many" is not a whole number`},
		{file: "kafka:\n  replicas: 99999", want: "kafka.replicas: 99999 is out of range"},
		{file: "kafka:\n  partitions: 0", want: "weir.yaml:2: kafka.partitions: 0 must be more than 0"},
		{file: "kafka: localhost", want: "weir.yaml:1: kafka: expected keys with values"},
		{file: "site: [a, b]", want: "site: takes one value"},
		{file: "site: a\nSite: b", want: "weir.yaml:2: site: is also set at"},
		{file: "log:\n\tlevel: info", want: "weir.yaml:2: YAML is indented with spaces"},
		{file: "collect:\n  flow_listen: [:2055]", want: "weir.yaml:2: put the address in quotes"},
		{file: "site: a\nlog: {", want: "not valid YAML"},
		{file: "site: a\n# Z\xfcrich", want: "weir.yaml:2: this is not UTF-8"},
		{file: "log: &a\n  <<: *a", want: "refers to itself"},
		{file: "enrich:\n  exporters:\n  - name: a\n  - identity: x", want: "weir.yaml:4: enrich.exporters[1].identity:"},
		{set: "kafka.broker=a:1", want: `--set: unknown key "kafka.broker"; did you mean "kafka.brokers"?`},
		{set: "kafak.brokers=a:1", want: `did you mean "kafka.brokers"?`},
		{set: "site", want: "write key=value"},
		{set: "enrich.sampling.0.force=1", want: "enrich.sampling: is a list, so its items cannot be set one by one"},
		{set: "clickhouse.retention.flows_1h=60m", want: "for 60 months write 1827d"},
		{set: "clickhouse.retention.flows_1h=60M", want: "for 60 months write 1827d"},
		{set: "clickhouse.retention.flows_1h=60 m", want: "for 60 months write 1827d"},
		{set: "log.level=loud", want: `--set: log.level: "loud" is not one of`},
		{variable: "WEIR_KAFKA__BROKER", want: `WEIR_KAFKA__BROKER: unknown key "kafka.broker"`},
		{variable: "WEIR_KAFKA_BROKERS", want: "write WEIR_KAFKA__BROKERS"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			source := Source{File: saveFile(t, tc.file)}
			if tc.set != "" {
				source.Sets = []string{tc.set}
			}
			if tc.variable != "" {
				t.Setenv(tc.variable, "a:1")
			}
			_, err := source.Load()
			if err == nil || !strings.Contains(err.Error(), tc.want) || strings.Contains(err.Error(), "\n") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestSecretThatYAMLMisreadsIsRefusedAndNotQuoted(t *testing.T) {
	for _, target := range []string{"community: a,hunter2", "community:hunter2", "community: *hunter2", "username: a, community: &hunter2 "} {
		list := "[{" + target + "}]"
		for place, source := range map[string]Source{
			"weir.yaml:2: ": {File: saveFile(t, "site: a\nenrich.snmp.targets: "+list)},
			"--set: ":       {Sets: []string{"enrich.snmp.targets=" + list}},
		} {
			_, err := source.Load()
			if text := fmt.Sprint(err); !strings.Contains(text, place) || !strings.Contains(text, "quotes") || strings.Contains(text, "hunter2") {
				t.Errorf("%s gives %v", list, err)
			}
		}
	}
}

func TestPathsInAFileStartFromItsFolder(t *testing.T) {
	path := saveFile(t, "data_dir: data\nenrich: {geoip: {files: [a.mmdb, /b.mmdb]}}")
	c, err := Source{File: path, Sets: []string{"enrich.as_names_file=names.csv"}}.Load()
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Dir(path)
	got := append([]string{c.DataDir, c.Enrich.ASNamesFile}, c.Enrich.GeoIP.Files...)
	if want := []string{dir + "/data", "names.csv", dir + "/a.mmdb", "/b.mmdb"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestShowHidesSecretsAndLoadsAgain(t *testing.T) {
	c := mustLoad(t, `
kafka: {brokers: [a:1], sasl: {mechanism: plain, username: "null", password: hunter2}}
detect: {command: [/bin/page, --token=hunter2]}
enrich:
  exporters: [{subnet: "2001:db8::/32", name: "0123", interfaces: [{index: 1, speed: 2.5G, description: "a: #b\nc"}]}]
  snmp: {interval: 1h30m, targets: [{community: hunter2}]}
  networks: {sources: [{url: "https://netbox.example/?private_token=hunter2&limit=5", authorization: Token hunter2}]}`)
	first := shown(t, c)
	printed := strings.NewReplacer(c.Enrich.Networks.Sources[0].URL, "", c.Detect.Command[1], "").Replace(fmt.Sprintf("%v %+v", c, c))
	if strings.Contains(first+printed, "hunter2") || !strings.Contains(first, "&limit=5") {
		t.Errorf("a secret shows:\n%s", first)
	}
	_, err := Source{File: saveFile(t, first), Sets: []string{"kafka.sasl.password=hunter2"}}.Load()
	for key, refused := range map[string]bool{
		"kafka.sasl.password": false, "snmp.targets[0].community": true, "sources[0].url": true, "sources[0].authorization": true,
		"detect.command[0]": false, "detect.command[1]": true,
	} {
		if strings.Contains(fmt.Sprint(err), key+": [hidden] is how") != refused {
			t.Errorf("%s, with the secrets still hidden: %v", key, err)
		}
	}
	again := mustLoad(t, strings.ReplaceAll(first, hidden, "hunter2"))
	if second := shown(t, again); second != first {
		t.Errorf("shown first:\n%s\nand then:\n%s", first, second)
	}
	if i := again.Enrich.Exporters[0].Interfaces[0]; i.Speed != 2500 || i.Description != "a: #b\nc" || again.Enrich.SNMP.Interval != 90*time.Minute {
		t.Errorf("loaded again: %+v", again.Enrich)
	}
}

func TestCoveringPutsTheMostSpecificFirst(t *testing.T) {
	c := mustLoad(t, `enrich: {exporters: [{name: all}, {subnet: 10.0.0.0/8, name: wide}, {subnet: 10.0.0.1, name: one},
    {subnet: 10.0.0.0/8, site: ams, name: ams}, {site: fra, name: fra}, {subnet: 11.0.0.0/8, name: other}]}`)
	var got []string
	for _, e := range Covering(c.Enrich.Exporters, "ams", netip.MustParseAddr("10.0.0.1")) {
		got = append(got, e.Name)
	}
	if want := []string{"one", "ams", "wide", "all"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(cleanFile, "kafka.brokers=[a:1]")
	f.Add("log: &a {level: info}\nhttp: {<<: [*a]}", "enrich.sampling={force: 1}")
	f.Fuzz(func(t *testing.T, text, pair string) {
		file := newLayer("file")
		flag, err := flagLayer(pair)
		if err != nil || file.readYAML([]byte(text)) != nil {
			return
		}
		if c, err := apply(Default(), []*layer{file, flag}); err == nil {
			shown(t, c)
		}
	})
}

func TestIsSetTellsAGivenDefaultFromAnUnsetKey(t *testing.T) {
	for file, want := range map[string]bool{
		"":                              false,
		"kafka: {partitions: 2}":        false,
		"kafka:\n  retention:":          false,
		"kafka: {retention: 24h}":       true,
		"Kafka.Retention: 7d":           true,
		"kafka: {<<: {retention: 24h}}": true,
	} {
		if got := mustLoad(t, file).IsSet("kafka.retention"); got != want {
			t.Errorf("%q: set is %v", file, got)
		}
	}
	t.Setenv("WEIR_KAFKA__RETENTION", "24h")
	if c := mustLoad(t, "", "site=default"); !c.IsSet("kafka.retention") || !c.IsSet("site") {
		t.Error("a variable or a flag does not count as setting a key")
	}
}

func TestLoadRefusesInputPastItsLimits(t *testing.T) {
	many := func(item string, n int) string { return "[" + strings.Repeat(item+",", n) + "]" }
	const repeats = "YAML aliases repeat more than the limit"
	merges := "log: &m0 {level: info}\nhttp: {<<: ["
	for level := range 60 {
		merges += fmt.Sprintf("&m%d {<<: [*m%d, *m%[2]d]}, ", level+1, level)
	}
	for _, tc := range []struct{ file, want string }{
		{"enrich: {exporters: [&e {interfaces: " + many("{index: 1}", 2000) + "}, " + many("*e", 9000)[1:] + "}", repeats},
		{"enrich: {exporters: [&e {decapsulate: '" + strings.Repeat("gre,", 6000) + "'}, " + many("*e", 9000)[1:] + "}", repeats},
		{"site: &s " + strings.Repeat("x", 20_000) + "\nkafka: {brokers: " + many("*s", 9000) + "}", repeats},
		{merges + "]}", repeats},
		{"enrich: {exporters: &e [{interfaces: *e}]}", "refers to itself"},
		{"enrich: {classifiers: {exporters: [&r {when: 'true'}, " + many("*r", maxRules)[1:] + "}}", "limit of 10000 rules"},
		{"kafka: {brokers: " + many("a", maxItems+1) + "}", "limit of 1000000 lines and commas"},
		{"site: " + strings.Repeat("x", maxValue+1), "site: the value is longer than the limit of 64 KiB"},
		{"site: " + strings.Repeat("x", maxFileSize), "larger than the limit of 16 MiB"},
		{"enrich: {exporters: [&e {label: a}, " + many("*e", 20_000)[1:] + "}", "and 19991 more"},
	} {
		if _, err := (Source{File: saveFile(t, tc.file)}).Load(); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%.60s… gives %.300v, want %s", tc.file, err, tc.want)
		}
	}
	if _, err := (Source{Sets: []string{"enrich={exporters: &e [{interfaces: *e}]}"}}).Load(); err == nil || !strings.Contains(err.Error(), "refers to itself") {
		t.Errorf("a flag gives %v", err)
	}
}

func TestRepeatedFilesAreReadOnceInThePlaceThatCounts(t *testing.T) {
	c := mustLoad(t, "", "enrich.networks.files=a,b,a,c,b", "enrich.geoip.files=a,b,a,c,b")
	if networks, geo := fmt.Sprint(c.Enrich.Networks.Files), fmt.Sprint(c.Enrich.GeoIP.Files); networks != "[a c b]" || geo != "[a b c]" {
		t.Errorf("networks are %s, and GeoIP %s", networks, geo)
	}
}
