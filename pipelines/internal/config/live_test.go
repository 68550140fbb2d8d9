package config

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
)

func startLive(t *testing.T, text string) (live *Live, save func(string)) {
	t.Helper()
	source := Source{File: saveFile(t, text)}
	loaded, err := source.Load()
	if err != nil {
		t.Fatal(err)
	}
	return NewLive(source, loaded), func(text string) {
		if err := os.WriteFile(source.File, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestReloadKeepsWhatNeedsARestart(t *testing.T) {
	live, save := startLive(t, "site: ams")
	save("site: fra\nworker: {batch_rows: 7}")
	needRestart, err := live.Reload()
	if err != nil || !slices.Equal(needRestart, []string{"site"}) {
		t.Fatalf("Reload = %q, %v", needRestart, err)
	}
	if c := live.Current(); c.Site != "ams" || c.Worker.BatchRows != 7 {
		t.Errorf("site %q, batch rows %d", c.Site, c.Worker.BatchRows)
	}
}

func TestReloadErrorChangesNothing(t *testing.T) {
	live, save := startLive(t, "worker: {batch_rows: 7}")
	live.Guard(func(c *Config) error {
		if c.Worker.BatchRows == 13 {
			return errors.New("unlucky")
		}
		return nil
	})
	before := live.Current()
	for _, text := range []string{"worker: {batch_rows: 0}", "worker: {", "", "worker: {batch_rows: 13}"} {
		save(text)
		if _, err := live.Reload(); err == nil || live.Current() != before {
			t.Errorf("%q was not refused: %v", text, err)
		}
	}
}

func TestPushedSettingsOutliveAReload(t *testing.T) {
	pushed, err := Pushable(Source{Sets: []string{"worker.batch_rows=9"}, File: saveFile(t, `
enrich:
  classifiers:
    interfaces:
      - when: 'interface.description matches "^Transit: (\\S+), \"x\""'
        provider: $1
`)})
	if err != nil || len(pushed) != 2 {
		t.Fatalf("Pushable = %q, %v", pushed, err)
	}
	live, save := startLive(t, "worker: {batch_rows: 7}")
	if err := live.SetPushed(pushed); err != nil {
		t.Fatal(err)
	}
	save("worker: {batch_rows: 8}")
	if _, err := live.Reload(); err != nil {
		t.Fatal(err)
	}
	c := live.Current()
	want := InterfaceRule{When: `interface.description matches "^Transit: (\\S+), \"x\""`, Provider: "$1"}
	if c.Worker.BatchRows != 9 || c.Enrich.Classifiers.Interfaces[0] != want {
		t.Errorf("batch rows %d, rules %+v", c.Worker.BatchRows, c.Enrich.Classifiers)
	}
	if err := live.SetPushed(nil); err != nil || live.Current().Worker.BatchRows != 8 {
		t.Errorf("with nothing pushed: %v, batch rows %d", err, live.Current().Worker.BatchRows)
	}
}

func TestPushTakesOnlyValidLiveSettings(t *testing.T) {
	for pair, want := range map[string]string{
		"site=ams":            "cannot be pushed",
		"worker={group: g}":   "worker.group: cannot be pushed",
		"worker.batch_rows=0": "must be from 1",
		"worker.batch_row=1":  "did you mean",
	} {
		key, value, _ := strings.Cut(pair, "=")
		if err := NewLive(Source{}, Default()).SetPushed(map[string]string{key: value}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", pair, err, want)
		}
	}
}
