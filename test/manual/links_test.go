package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode"
)

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#{1,6} +(.+)$`)
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	// Messages, comments and scripts name a page by its path from the root.
	pagePath = regexp.MustCompile(`(?:^|[^\w/.-]|\.\./)(docs/[\w/.-]*\w\.(?:md|png|svg)(?:#[\w-]+)?)`)
)

// notOurs are the folders that hold data, builds and other projects' files.
var notOurs = []string{".git", ".task", "bin", "dist", "node_modules", "static", "testdata", "weir-data"}

// anchors returns the names that GitHub gives to the headings of a page.
func anchors(page string) map[string]bool {
	names, seen := map[string]bool{}, map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
		name := strings.Map(func(r rune) rune {
			switch {
			case r == ' ':
				return '-'
			case r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
				return unicode.ToLower(r)
			}
			return -1
		}, strings.TrimSpace(link.ReplaceAllString(match[1], "")))
		if n := seen[name]; n > 0 {
			names[fmt.Sprintf("%s-%d", name, n)] = true
		}
		names[name] = true
		seen[name]++
	}
	return names
}

// targets returns what a file refers to in the tree, as paths from the root
// that may end in an anchor.
func targets(name, text string) []string {
	var found []string
	if path.Ext(name) == ".md" {
		prose := codeSpan.ReplaceAllString(fencedBlock.ReplaceAllString(text, ""), "")
		for _, match := range link.FindAllStringSubmatch(prose, -1) {
			switch to := match[1]; {
			case strings.Contains(to, ":"): // another site's
			case strings.HasPrefix(to, "#"):
				found = append(found, name+to)
			default:
				found = append(found, path.Join(path.Dir(name), to))
			}
		}
	}
	for line := range strings.Lines(text) {
		if strings.Contains(line, "docs/") {
			for _, match := range pagePath.FindAllStringSubmatch(line, -1) {
				found = append(found, match[1])
			}
		}
	}
	return found
}

// checkLinks returns the references of a tree that lead nowhere, and the files
// under docs/ that no other file refers to.
func checkLinks(t *testing.T, tree fs.FS) []string {
	texts := map[string]string{}
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(notOurs, entry.Name()):
			return fs.SkipDir
		case !entry.Type().IsRegular() || name == "test/manual/links_test.go":
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		texts[name] = string(text)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	var faults []string
	reached := map[string]bool{}
	for name, text := range texts {
		if strings.Contains(text, "\x00") {
			continue
		}
		for _, target := range targets(name, text) {
			file, anchor, _ := strings.Cut(target, "#")
			reached[file] = reached[file] || file != name
			if _, err := fs.Stat(tree, file); err != nil {
				faults = append(faults, fmt.Sprintf("%s refers to %s, which does not exist", name, file))
			} else if anchor != "" && !anchors(texts[file])[anchor] {
				faults = append(faults, fmt.Sprintf("%s refers to %s, which has no heading #%s", name, file, anchor))
			}
		}
	}
	for name := range texts {
		if strings.HasPrefix(name, "docs/") && !reached[name] {
			faults = append(faults, "nothing links to "+name)
		}
	}
	slices.Sort(faults)
	return slices.Compact(faults)
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, fault := range checkLinks(t, os.DirFS("../..")) {
		t.Error(fault)
	}
}

func TestLinkCheckFindsEachKindOfFault(t *testing.T) {
	file := func(lines ...string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(strings.Join(lines, "\n"))} }
	got := checkLinks(t, fstest.MapFS{
		"README.md": file("[a](docs/a.md#whats-in-dst_as) [b](docs/a.md#limits-1) [c](https://example.net/docs/c.md) `[d](d.md)`",
			"[e](docs/a.md#a-comment) ![f](docs/f.png)"),
		"docs/a.md":     file("# What's in `dst_as`?", "## Limits", "## Limits", "```sh", "# a comment", "```", "[up](../README.md) [here](#nowhere)"),
		"docs/alone.md": file("# Alone", "[top](#alone)"),
		"main.go":       file(`const hint = "see docs/a.md#limits, or docs/moved.md."`),
	})
	want := []string{
		"README.md refers to docs/a.md, which has no heading #a-comment",
		"README.md refers to docs/f.png, which does not exist",
		"docs/a.md refers to docs/a.md, which has no heading #nowhere",
		"main.go refers to docs/moved.md, which does not exist",
		"nothing links to docs/alone.md",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
