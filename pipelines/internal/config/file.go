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

	"github.com/weirflow/weir/internal/textparse"
)

const maxFileSize = 16 << 20

// fileLayer reads a YAML file.
func fileLayer(path string) (*layer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s: larger than %v; put long lists of networks in enrich.networks.files", path, Size(maxFileSize))
	}
	l := newLayer(path)
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() { // a pipe has no folder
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
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := documents.Decode(&doc); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(l.name, text, err)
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
