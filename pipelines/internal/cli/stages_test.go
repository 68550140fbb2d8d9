package cli

import (
	"bytes"
	"context"
	"io"
	"strings"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

func TestServeAllInOneNotesWhatRuns(t *testing.T) {
	for _, tc := range []struct {
		name, stages string
		sets         []string
		want         stage.Runs
	}{
		{"everything", "collect enrich registry relay console", nil, stage.Runs{Worker: true, Registry: true, Kafka: true, Broker: true}},
		{"an edge", "collect relay", nil, stage.Runs{Kafka: true, Broker: true}},
		{"no registry address", "enrich registry", []string{"registry.listen="}, stage.Runs{Worker: true, Kafka: true, Broker: true}},
		{"others' servers", "enrich registry", []string{"registry.addresses=127.0.0.1:1", "kafka.brokers=127.0.0.1:1"}, stage.Runs{Worker: true, Kafka: true}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			source := config.Source{Sets: tc.sets}
			c, err := source.Load()
			if err != nil {
				t.Fatal(err)
			}
			c.HTTP.Listen, c.Console.Enabled = "no port", false // so that nothing starts
			env := stage.NewEnv("any", config.NewLive(source, c), io.Discard)
			if err := serveAllInOne(context.Background(), env, strings.Fields(tc.stages)); err == nil || env.Runs != tc.want {
				t.Errorf("got %+v and %v, want %+v", env.Runs, err, tc.want)
			}
		})
	}
}

func TestStageCommandsRefuseSettingsBeforeStarting(t *testing.T) {
	for _, tc := range []struct {
		args, want string
		status     int
	}{
		{"relay", "the overlay is not set up", 2},
		{"up --set relay.export=weir.flows", "overlay.", 2},
		{"up --stages collect,nothing", `"nothing" is not one of collect, registry,`, 2},
		{"console --set console.enabled=false", "the console is off", 1},
	} {
		var stderr bytes.Buffer
		status := Run(t.Context(), strings.Fields(tc.args+" --set http.listen="), nil, io.Discard, &stderr)
		if status != tc.status || !strings.Contains(stderr.String(), tc.want) {
			t.Errorf("weir %s: got status %d and %q", tc.args, status, &stderr)
		}
	}
}
