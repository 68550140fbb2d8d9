package manual

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weirflow/weir/internal/weirtest"
)

// block is a fenced block of a page.
type block struct {
	page, heading, language, text string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// guidePages returns the text of the README and of each page of the guide, by file name.
func guidePages() map[string]string {
	pages := map[string]string{}
	for _, path := range append(must(filepath.Glob(filepath.Join(weirtest.Root(), "docs/guide/*.md"))), filepath.Join(weirtest.Root(), "README.md")) {
		pages[filepath.Base(path)] = string(must(os.ReadFile(path)))
	}
	return pages
}

func blocksOf(page, text string) (blocks []block) {
	under, end := "", 0
	for _, at := range fencedBlock.FindAllStringSubmatchIndex(text, -1) {
		for _, match := range heading.FindAllStringSubmatch(text[end:at[0]], -1) {
			under = match[1]
		}
		blocks, end = append(blocks, block{page, under, text[at[2]:at[3]], text[at[4]:at[5]]}), at[1]
	}
	return blocks
}

var (
	commandLine   = regexp.MustCompile(`(?m)(?:^ *|\| )((?:sudo )?weir [^|\n]*)`)
	inlineCommand = regexp.MustCompile("`(weir [^`]*)`")
	ownFile       = regexp.MustCompile(`^# (\w+\.yaml)\n`)
)

// commands returns the block's calls of weir, without their comments and pipes.
func (b block) commands() (commands []string) {
	if b.language != "sh" {
		return nil
	}
	for _, match := range commandLine.FindAllStringSubmatch(b.text, -1) {
		command, _, _ := strings.Cut(match[1], " #")
		commands = append(commands, strings.TrimSpace(command))
	}
	return commands
}

// file returns the config file that a YAML block is part of.
func (b block) file() string {
	if match := ownFile.FindStringSubmatch(b.text); match != nil {
		return match[1]
	}
	return "weir.yaml"
}

// arguments lets a shell split a command, and returns what follows "weir".
func arguments(command string) []string {
	_, rest, _ := strings.Cut(command, "weir ")
	words := must(exec.Command("sh", "-c", `printf '%s\0' `+rest).Output())
	return strings.Split(strings.TrimSuffix(string(words), "\x00"), "\x00")
}

// makeCertificates writes the files that the guide's configs name into the working folder.
func makeCertificates(t *testing.T) {
	must(exec.Command(weirtest.Binary(t), "overlay", "certs", "--dir", "certs", "default", "ams").Output())
	for from, to := range map[string]string{"certs/default.pem": "fullchain.pem", "certs/default.key": "privkey.pem"} {
		if err := os.Link(from, to); err != nil {
			t.Fatal(err)
		}
	}
}

func TestGuideConfigsAreValidEachByItself(t *testing.T) {
	t.Chdir(t.TempDir())
	makeCertificates(t)
	for page, text := range guidePages() {
		for _, b := range blocksOf(page, text) {
			if b.language != "yaml" {
				continue
			}
			save(t, "part.yaml", b.text)
			// Mitigation needs the networks, which an earlier page sets.
			if out, err := exec.Command(weirtest.Binary(t), "config", "check", "part.yaml", "--set", "detect.networks=203.0.113.0/24").CombinedOutput(); err != nil {
				t.Errorf("%s, under %q: %s", page, b.heading, out)
			}
		}
	}
}

// This covers the commands in running text, and those that need a cluster or root.
func TestGuideNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	pageOf := map[string]string{}
	for page, text := range guidePages() {
		for _, match := range inlineCommand.FindAllStringSubmatch(text, -1) {
			pageOf[match[1]] = page
		}
		for _, b := range blocksOf(page, text) {
			for _, command := range b.commands() {
				if needsMore(command) {
					pageOf[command] = page
				}
			}
		}
	}
	for command, page := range pageOf {
		args := arguments(command)
		out, err := exec.Command(weirtest.Binary(t), append(args, "--help")...).CombinedOutput()
		// A command that only holds others shows its own help for any word after it.
		group := strings.Contains(string(out), "weir "+args[0]+" [flags]\n  weir "+args[0]+" [command]")
		if err != nil || group && len(args) > 1 && !strings.HasPrefix(args[1], "-") {
			t.Errorf("%s has `%s`, which gives:\n%s", page, command, out)
		}
	}
}

func TestGuideNamesOnlySettingsThatExist(t *testing.T) {
	keys := string(must(os.ReadFile(filepath.Join(weirtest.Root(), "docs/reference/configuration.md"))))
	setting := regexp.MustCompile("`((?:billing|clickhouse|collect|console|decode|detect|enrich|http|kafka|overlay|registry|relay|rib|worker)(?:\\.\\w+)+)[`:]")
	for page, text := range guidePages() {
		for _, match := range setting.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(keys, "| `"+match[1]+"`") && !strings.Contains(keys, "| `"+match[1]+".") {
				t.Errorf("%s names %s, which is no setting", page, match[1])
			}
		}
	}
}

func save(t *testing.T, name, text string) {
	t.Helper()
	// A running Weir must never read half of a config.
	if err := os.WriteFile(name+".new", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Rename(name+".new", name); err != nil {
		t.Fatal(err)
	}
}
