package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/internal/textparse"
)

const (
	maxFileSize = 16 << 20
	maxValue    = 64 << 10
	maxItems    = 1_000_000 // lines and commas together, since the parser needs a hundred times a short item's size
)

const listsAdvice = "put long lists of networks in enrich.networks.files"

// fileLayer reads a YAML file.
func fileLayer(path string) (*layer, error) {
	data, err := bounded.ReadFile(path, maxFileSize)
	if _, large := errors.AsType[bounded.TooLargeError](err); large {
		return nil, fmt.Errorf("%w; %s", err, listsAdvice)
	} else if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	l := newLayer(path)
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() { // a pipe has no folder
		if l.dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
			return nil, err
		}
	}
	return l, l.readYAML(data)
}

func (l *layer) readYAML(data []byte) error {
	l.file = true
	text, err := textparse.Text(l.name, data)
	if err != nil {
		return err
	}
	if bytes.Count(text, []byte("\n"))+bytes.Count(text, []byte(",")) > maxItems {
		return fmt.Errorf("%s: more than the limit of %d lines and commas; %s", l.name, maxItems, listsAdvice)
	}
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := documents.Decode(&doc); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(l.name, text, err)
		}
		if _, err := l.measure(&doc); err != nil {
			return err
		}
		if err := l.section(l.tree, "", configType, doc.Content[0]); err != nil {
			return err
		}
	}
}

var (
	yamlMessage  = regexp.MustCompile(`^yaml: (?:line ([0-9]+): )?(.*)`)
	unknownAlias = regexp.MustCompile(`unknown anchor '(.*)' referenced`)

	// The parser's own words for these typos do not name the cause.
	typos = []struct {
		pattern *regexp.Regexp
		advice  string
	}{
		{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "YAML is indented with spaces, not tabs"},
		{regexp.MustCompile(`(?m)^[\w .-]*:?\x{a0}`), "this line has a no-break space, as text from a web page may; type a plain one"},
		{regexp.MustCompile("(?m)^```"), "remove the line of backquotes that came with the copied text"},
		{
			regexp.MustCompile(`(?m)^[^#"'\n]*(?:[\[,] *:[0-9]|\[[0-9a-fA-F:]+\]:[0-9])`),
			`put the address in quotes, as in [":2055", "[::1]:2055"]`,
		},
		{
			regexp.MustCompile(`(?m)^[ -]*when: [^'"|>\n].*: `),
			"put the condition in single quotes, since it has a colon",
		},
	}
)

func syntaxError(name string, text []byte, err error) error {
	for _, typo := range typos {
		if at := typo.pattern.FindIndex(text); at != nil {
			return fmt.Errorf("%s:%d: %s", name, 1+bytes.Count(text[:at[0]], []byte("\n")), typo.advice)
		}
	}
	// The parser would quote the value, which may be a secret, and give no line.
	if alias := unknownAlias.FindStringSubmatch(err.Error()); alias != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+alias[1]))
		return fmt.Errorf("%s:%d: YAML reads a leading * as an alias, and no anchor above has that name; put the value in quotes",
			name, 1+bytes.Count(before, []byte("\n")))
	}
	parts := yamlMessage.FindStringSubmatch(err.Error())
	switch {
	case parts == nil:
		return fmt.Errorf("%s: %w", name, err)
	case parts[1] != "":
		name += ":" + parts[1]
	}
	return fmt.Errorf("%s: not valid YAML: %s", name, parts[2])
}
