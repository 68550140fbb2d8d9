//go:build suite

package deploy

import (
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/weirflow/weir/internal/weirtest"
)

// container is how a deployment runs one stage.
type container struct {
	args   []string
	env    map[string]string
	files  map[string]string // by their paths in the container, to their paths here
	probes []string
}

// command prepares weir with the container's flags and environment, and no others.
func (c container) command(t *testing.T, verb []string, sets ...string) *exec.Cmd {
	cmd := exec.Command(weirtest.Binary(t), verb...)
	cmd.Env, cmd.Dir = []string{}, t.TempDir()
	for name, value := range c.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	for _, arg := range c.args[1:] {
		if here, mounted := c.files[arg]; mounted {
			arg = here
		}
		cmd.Args = append(cmd.Args, arg)
	}
	for _, set := range sets {
		cmd.Args = append(cmd.Args, "--set", set)
	}
	return cmd
}

// settings are those that the rest of a deployment must agree with.
type settings struct {
	HTTP    struct{ Listen string }
	Worker  struct{ Group string }
	Collect struct {
		Flows []string `yaml:"flow_listen"`
		BMP   string   `yaml:"bmp_listen"`
	}
	Kafka struct {
		Brokers    []string
		Partitions int
	}
}

// ports lists the collector's, as "2055/udp".
func (s settings) ports() []string {
	ports := []string{port(s.Collect.BMP) + "/tcp"}
	for _, address := range s.Collect.Flows {
		ports = append(ports, port(address)+"/udp")
	}
	return ports
}

func port(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}

func (c container) settings(t *testing.T) (s settings) {
	must(t, yaml.Unmarshal(run(t, c.command(t, []string{"config", "show"})), &s))
	return s
}

func same[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if len(got) != len(want) || slices.ContainsFunc(want, func(w T) bool { return !slices.Contains(got, w) }) {
		t.Errorf("%s: %v, want %v", what, got, want)
	}
}

// runStages checks each container's settings, and then runs it. Only addresses
// change, to free ports and the embedded engines. Listeners stay open to every
// interface, since that is when a stage insists on a password or a token.
func runStages(t *testing.T, containers map[string]container) {
	stages := []string{"registry", "collect", "enrich", "detect", "console"}
	same(t, "the stages", slices.Collect(maps.Keys(containers)), stages)
	site := weirtest.NewSite(t)
	site.Start("engine", "kafka")
	site.Start("engine", "clickhouse")
	for _, name := range stages {
		c, address := containers[name], weirtest.FreeAddress(t)
		run(t, c.command(t, []string{"config", "check"}))
		sets := []string{
			"kafka.brokers=" + site.Kafka, "kafka.replicas=1", "kafka.partitions=1",
			"clickhouse.addresses=" + site.ClickHouse, "clickhouse.username=default", "clickhouse.password=",
			"registry.listen=:" + port(site.Registry), "registry.addresses=" + site.Registry,
			"registry.advertise=[127.0.0.1]:" + port(site.Registry),
			"collect.flow_listen=" + site.Flows, "collect.bmp_listen=" + site.BMP, "http.listen=:" + port(address),
		}
		p := weirtest.Launch(t, c.command(t, []string{name}, sets...))
		p.HTTP = address
		for _, probe := range append(c.probes, "/readyz") {
			weirtest.Eventually(t, func() error {
				if p.Exited() {
					t.Fatalf("%s has ended", name)
				}
				_, err := p.Get(probe)
				return err
			})
		}
	}
}

func TestCompose(t *testing.T) {
	t.Parallel()
	// Debian 12 has Compose 1, which knows all of the file but the project's name.
	cmd := exec.Command("docker-compose", "--project-directory", path("deploy/compose"), "--file", "-", "config")
	cmd.Stdin = strings.NewReader(strings.Replace(read(t, "deploy/compose/compose.yaml"), "\nname: weir\n", "\n", 1))
	cmd.Env = append(os.Environ(), "CLICKHOUSE_PASSWORD=one", "REGISTRY_TOKEN=two", "CONSOLE_PASSWORD=three")
	var resolved struct {
		Services map[string]struct {
			Build       struct{ Context, Dockerfile string }
			Command     []string
			Environment map[string]string
		}
	}
	must(t, yaml.Unmarshal(run(t, cmd), &resolved))
	// Versions of Compose print these in different forms, so they are read as written.
	var written struct {
		Services map[string]struct{ Volumes, Ports []string }
	}
	must(t, yaml.Unmarshal([]byte(read(t, "deploy/compose/compose.yaml")), &written))

	containers := map[string]container{}
	for name, service := range resolved.Services {
		if service.Build.Dockerfile == "" {
			continue
		}
		_, err := os.Stat(filepath.Join(service.Build.Context, service.Build.Dockerfile))
		must(t, err)
		c := container{args: service.Command, env: service.Environment, files: map[string]string{}}
		for _, volume := range written.Services[name].Volumes {
			parts := strings.Split(volume, ":")
			c.files[parts[1]] = path("deploy/compose/" + parts[0])
		}
		containers[c.args[0]] = c
	}
	runStages(t, containers)

	var published []string
	for _, mapping := range written.Services["collect"].Ports {
		_, inside, _ := strings.Cut(mapping, ":")
		published = append(published, inside)
	}
	s := containers["collect"].settings(t)
	same(t, "the collector's ports", published, s.ports())
	same(t, "the broker", []string{resolved.Services["kafka"].Environment["KAFKA_ADVERTISED_LISTENERS"]}, []string{"PLAINTEXT://" + s.Kafka.Brokers[0]})
}

func TestDockerfileHasTheModulesGo(t *testing.T) {
	version := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(read(t, "go.mod"))[1]
	if !strings.Contains(read(t, "deploy/Dockerfile"), "FROM golang:"+version+" ") {
		t.Errorf("the image is not built with Go %s", version)
	}
}
