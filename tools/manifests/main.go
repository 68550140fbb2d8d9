// Manifests builds a kustomization and prints its objects as a JSON list. It
// reads each into its Kubernetes API type as an API server does under strict
// validation, and fails at a field that is unknown or has the wrong type.
//
//	go -C tools run ./manifests ../deploy/kubernetes
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	strict "sigs.k8s.io/json"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// scaledObject has those fields of KEDA's resource that the manifests use.
type scaledObject struct {
	meta.TypeMeta
	Metadata meta.ObjectMeta `json:"metadata"`
	Spec     struct {
		ScaleTargetRef struct {
			Kind string `json:"kind"`
			Name string `json:"name"`
		} `json:"scaleTargetRef"`
		MinReplicaCount int32 `json:"minReplicaCount"`
		MaxReplicaCount int32 `json:"maxReplicaCount"`
		Triggers        []struct {
			Type     string            `json:"type"`
			Metadata map[string]string `json:"metadata"`
		} `json:"triggers"`
	} `json:"spec"`
}

func typeOf(kind string) any {
	return map[string]any{
		"v1 ConfigMap":                  new(core.ConfigMap),
		"v1 Service":                    new(core.Service),
		"apps/v1 Deployment":            new(apps.Deployment),
		"apps/v1 StatefulSet":           new(apps.StatefulSet),
		"keda.sh/v1alpha1 ScaledObject": new(scaledObject),
	}[kind]
}

func build(dir string) (objects []json.RawMessage, err error) {
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(filesys.MakeFsOnDisk(), dir)
	if err != nil {
		return nil, err
	}
	for _, resource := range built.Resources() {
		typed := typeOf(resource.GetApiVersion() + " " + resource.GetKind())
		if typed == nil {
			return nil, fmt.Errorf("%s: no type is listed for this kind", resource.CurId())
		}
		object, err := resource.MarshalJSON()
		if err != nil {
			return nil, err
		}
		unknown, err := strict.UnmarshalStrict(object, typed)
		if err = errors.Join(append(unknown, err)...); err != nil {
			return nil, fmt.Errorf("%s: %w", resource.CurId(), err)
		}
		objects = append(objects, object)
	}
	return objects, nil
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: manifests FOLDER")
	}
	objects, err := build(os.Args[1])
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(objects)
	}
	if err != nil {
		log.Fatal(err)
	}
}
