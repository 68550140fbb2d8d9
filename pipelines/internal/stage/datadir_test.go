package stage

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/config"
)

func TestDataFolderCarriesItsFormat(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	env := &Env{Config: &config.Config{DataDir: dir}}
	for range 2 {
		if got, _, err := env.DataFolder("kafka"); err != nil || got != filepath.Join(dir, "kafka") {
			t.Fatalf("got %q, %v", got, err)
		}
	}
	path := filepath.Join(dir, "weir-format")
	if text, err := os.ReadFile(path); string(text) != "1\n" {
		t.Fatalf("the file holds %q, %v", text, err)
	}
	for text, want := range map[string]string{"2\n": "has format 2, and this release reads up to 1", "": "does not hold a format number"} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, _, err := env.DataFolder("kafka"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", text, err)
		}
		if after, _ := os.ReadFile(path); string(after) != text {
			t.Errorf("%q became %q", text, after)
		}
	}
}
