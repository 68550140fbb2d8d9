package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func checkOnlyFile(t *testing.T, path, want string) {
	t.Helper()
	got, errRead := os.ReadFile(path)
	info, errStat := os.Stat(path)
	entries, errList := os.ReadDir(filepath.Dir(path))
	if err := errors.Join(errRead, errStat, errList); err != nil {
		t.Fatal(err)
	}
	if string(got) != want || info.Mode() != 0o600 || len(entries) != 1 {
		t.Errorf("%v holds %q, among %v; want only a private file with %q", info.Mode(), got, entries, want)
	}
}

func TestReplaceTakesNothingFromADraftThatACrashLeft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	if err := errors.Join(
		os.WriteFile(path, []byte("old"), 0o644),
		os.WriteFile(path+draftSuffix, []byte("half of another"), 0o644),
		Replace(path, []byte("new"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	checkOnlyFile(t, path, "new")
}

func TestCreateIfMissingKeepsTheFirst(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	for _, text := range []string{"first", "second"} {
		if err := CreateIfMissing(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	checkOnlyFile(t, path, "first")
}
