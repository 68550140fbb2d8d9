package kafka

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
)

// The compiler cannot check the argument of withFS.
func TestFileSystemMatchesKfakesInterface(t *testing.T) {
	signatures := func(t reflect.Type) (all []string) {
		for m := range t.Methods() {
			all = append(all, m.Name+strings.ReplaceAll(m.Type.String(), "kfake.", "kafka."))
		}
		return all
	}
	theirs, _ := reflect.TypeFor[kfake.Cluster]().FieldByName("fs")
	open, _ := theirs.Type.MethodByName("OpenFile")
	for ours, theirs := range map[reflect.Type]reflect.Type{reflect.TypeFor[fileSystem](): theirs.Type, reflect.TypeFor[file](): open.Type.Out(0)} {
		if got, want := signatures(ours), signatures(theirs); !slices.Equal(got, want) {
			t.Errorf("%v has %q, and kfake wants %q", ours, got, want)
		}
	}
}

func TestFilesReportAFailedSyncOfAllButAnIndex(t *testing.T) {
	for name, synced := range map[string]bool{"0.dat": true, "groups.log": true, "0.idx": false} {
		var reported error
		f := must(files{func(err error) { reported = err }}.OpenFile(filepath.Join(t.TempDir(), name), os.O_CREATE|os.O_WRONLY, 0o600))
		must(0, f.Close()) // so that a sync fails
		if err := f.Sync(); (err != nil) != synced || (reported != nil) != synced {
			t.Errorf("%s: Sync returned %v and reported %v", name, err, reported)
		}
	}
}
