package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/weirflow/weir/pipelines/internal/config"
)

// commandLine writes a command so that a shell runs it with the given settings.
func commandLine(source config.Source, args []string) string {
	words := []string{shellWord(os.Args[0])}
	if strings.Contains(filepath.ToSlash(os.Args[0]), "/go-build") {
		words = []string{"go run ./cmd/weir"}
	}
	if source.File != "" {
		args = append(args, "--config", source.File)
	}
	for _, set := range source.Sets {
		if clientSetting.MatchString(set) || source.File != "" && strings.HasPrefix(set, "data_dir=") { // the file may name another
			args = append(args, "--set", set)
		}
	}
	for _, arg := range args {
		words = append(words, shellWord(arg))
	}
	return strings.Join(words, " ")
}

var (
	// The settings that lead a client to the engines. Any that may be a secret match only if empty.
	clientSetting = regexp.MustCompile(
		`^(kafka|clickhouse)\.((embedded_listen|database|brokers|addresses|cluster|username|tls\.enabled|sasl\.mechanism)=|(password|(tls|sasl)\.\w+)=$)`)
	plainWord = regexp.MustCompile(`^[\w./:=,@+-]+$`)
)

func shellWord(s string) string {
	switch {
	case plainWord.MatchString(s):
		return s
	case !strings.ContainsAny(s, "\"$`\\!"):
		return `"` + s + `"`
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
