package formats

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/weirtest"
)

// archive holds a deployment's folder: core.yaml, ams.yaml, and the certificates
// and data folders that they name, and the captures that were imported.
const archive = "sites.tar.gz"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
}

// site is a weirtest.Site whose settings are in a file of the deployment's folder.
type site struct {
	*weirtest.Site
	t    *testing.T
	file string
}

func (s site) with(args []string) []string { return append(args, "--config", s.file) }

func (s site) start(args ...string) *weirtest.Process { return s.Start(s.with(args)...) }

func (s site) run(args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.Run(s.with(args)...))
}

// path names a file of the deployment's folder.
func (s site) path(name string) string { return filepath.Join(filepath.Dir(s.file), name) }

// row is some columns of a command's answer.
type row map[string]any

// awaitRow repeats a command until it prints a row with these values, and returns all that it then printed.
func (s site) awaitRow(want row, args ...string) (printed string) {
	s.t.Helper()
	weirtest.Eventually(s.t, func() error {
		r := s.Try(s.with(append(args, "--format", "json"))...)
		printed = r.Stdout
		for line := range strings.Lines(printed) {
			var got row
			must(s.t, json.Unmarshal([]byte(line), &got))
			maps.DeleteFunc(got, func(column string, _ any) bool { return want[column] == nil })
			if maps.Equal(got, want) {
				return nil
			}
		}
		return fmt.Errorf("weir %v has no row with %v:\n%s%s", args, want, printed, r.Stderr)
	})
	return printed
}

// sitesIn gives free ports to the two sites of a folder.
func sitesIn(t *testing.T, dir string) (core, ams site) {
	mesh := weirtest.FreeAddress(t)
	open := func(name, link string) site {
		s := site{weirtest.NewSite(t, link), t, filepath.Join(dir, name+".yaml")}
		s.DataDir = filepath.Join(dir, name)
		s.Set("data_dir=" + s.DataDir)
		return s
	}
	return open("core", "overlay.listen="+mesh), open("ams", "overlay.peers="+mesh)
}

// eachRelease runs a test on a copy of each frozen deployment.
func eachRelease(t *testing.T, test func(t *testing.T, release string, core, ams site)) {
	t.Parallel()
	releases, err := os.ReadDir("testdata")
	if err != nil || len(releases) == 0 {
		t.Fatalf("no frozen data: %v", err)
	}
	for _, release := range releases {
		t.Run(release.Name(), func(t *testing.T) {
			core, ams := thaw(t, release.Name())
			test(t, release.Name(), core, ams)
		})
	}
}

func thaw(t *testing.T, release string) (core, ams site) {
	dir := t.TempDir()
	run(t, "tar", "-xzf", filepath.Join("testdata", release, archive), "-C", dir)
	core, ams = sitesIn(t, dir)
	core.Set("registry.epoch=15s", "worker.session_timeout=10s") // the frozen ones are too short for a busy machine
	return core, ams
}

// broker is a client of a site's Kafka.
type broker struct {
	*kadm.Client
	t       *testing.T
	client  *kgo.Client
	connect func(...kgo.Opt) (*kgo.Client, error)
}

func (s site) broker() broker {
	client, err := s.KafkaClient(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(s.t, err)
	s.t.Cleanup(client.Close)
	return broker{kadm.NewClient(client), s.t, client, s.KafkaClient}
}

// schema lists every table and view as ClickHouse would create it.
func (s site) schema(database string) string {
	ddl := s.Query("SELECT create_table_query FROM system.tables WHERE database = '" + database + "' ORDER BY name")
	return strings.NewReplacer(database+".", "weir.", "'"+database+"'", "'weir'").Replace(ddl) + "\n"
}
