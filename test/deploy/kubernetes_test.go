//go:build suite

package deploy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weirflow/weir/schemas"
)

// object has what these tests read of any Kubernetes object.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Template struct{ Spec pod }
		Ports    []struct {
			Port     int
			Protocol string
		}
		MaxReplicaCount int
		Triggers        []struct{ Metadata map[string]string }
	}
}

type pod struct {
	Volumes []struct {
		Name      string
		ConfigMap struct{ Name string }
	}
	Containers []struct {
		Args                          []string
		Env                           []struct{ Name string }
		EnvFrom                       []struct{ SecretRef struct{ Name string } }
		VolumeMounts                  []struct{ Name, MountPath string }
		LivenessProbe, ReadinessProbe probe
	}
}

type probe struct {
	HTTPGet struct {
		Path string
		Port int
	}
}

func kustomize(dir string) *exec.Cmd {
	return exec.Command("go", "-C", path("tools"), "run", "./manifests", dir)
}

// container does what the kubelet does: it mounts config maps, reads the secret
// that kustomization.yaml says to make, and expands $(POD_IP).
func (p pod) container(t *testing.T, objects map[string]object, podIP string) container {
	spec := p.Containers[0]
	c := container{
		env: map[string]string{}, files: map[string]string{},
		probes: []string{spec.LivenessProbe.HTTPGet.Path, spec.ReadinessProbe.HTTPGet.Path},
	}
	for _, arg := range spec.Args {
		for _, variable := range spec.Env {
			arg = strings.ReplaceAll(arg, "$("+variable.Name+")", map[string]string{"POD_IP": podIP}[variable.Name])
		}
		if strings.Contains(arg, "$(") {
			t.Errorf("%s names a variable that the pod lacks", arg)
		}
		c.args = append(c.args, arg)
	}
	recipe := read(t, "deploy/kubernetes/kustomization.yaml")
	for _, from := range spec.EnvFrom {
		_, flags, _ := strings.Cut(recipe, "create secret generic "+from.SecretRef.Name+" ")
		for _, key := range regexp.MustCompile(`--from-literal=(\w+)`).FindAllStringSubmatch(flags, -1) {
			c.env[key[1]] = "secret-" + key[1]
		}
	}
	configMaps := map[string]object{}
	for _, volume := range p.Volumes {
		configMaps[volume.Name] = objects["ConfigMap/"+volume.ConfigMap.Name]
	}
	for _, mount := range spec.VolumeMounts {
		for name, text := range configMaps[mount.Name].Data {
			c.files[mount.MountPath+"/"+name] = write(t, name, text)
		}
	}
	listen := c.settings(t).HTTP.Listen
	same(t, "the probes' ports", []string{fmt.Sprint(":", spec.LivenessProbe.HTTPGet.Port), fmt.Sprint(":", spec.ReadinessProbe.HTTPGet.Port)}, []string{listen, listen})
	return c
}

func TestKubernetes(t *testing.T) {
	t.Parallel()
	var list []object
	must(t, json.Unmarshal(run(t, kustomize(path("deploy/kubernetes"))), &list))
	objects := map[string]object{}
	for _, o := range list {
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
	containers := map[string]container{}
	for _, o := range list {
		if p := o.Spec.Template.Spec; p.Containers != nil {
			run(t, p.container(t, objects, "2001:db8::7").command(t, []string{"config", "check"}))
			c := p.container(t, objects, "192.0.2.7")
			containers[c.args[0]] = c
		}
	}
	runStages(t, containers)

	var served []string
	for _, p := range objects["Service/weir-collect"].Spec.Ports {
		served = append(served, fmt.Sprint(p.Port, "/", strings.ToLower(cmp.Or(p.Protocol, "TCP"))))
	}
	same(t, "the collector's ports", served, containers["collect"].settings(t).ports())

	s, scaler := containers["enrich"].settings(t), objects["ScaledObject/weir-enrich"].Spec
	lag := scaler.Triggers[0].Metadata
	same(t, "what the scaler watches",
		[]any{lag["bootstrapServers"], lag["consumerGroup"], lag["topic"], scaler.MaxReplicaCount},
		[]any{strings.Join(s.Kafka.Brokers, ","), s.Worker.Group, schemas.TopicFlows, s.Kafka.Partitions})
}

func TestStrictDecodingFindsAMisspeltField(t *testing.T) {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(path("deploy/kubernetes"))))
	wrong := strings.Replace(read(t, "deploy/kubernetes/stage.yaml"), "readOnlyRootFilesystem", "readOnlyRootFileSystem", 1)
	must(t, os.WriteFile(filepath.Join(dir, "stage.yaml"), []byte(wrong), 0o600))
	if out, err := kustomize(dir).CombinedOutput(); err == nil || !strings.Contains(string(out), "unknown field") {
		t.Errorf("%v: %.500s", err, out)
	}
}
