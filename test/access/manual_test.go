package access

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fromManual saves the manual's block of code that holds some text, with replacements, and returns the file's path.
func fromManual(t *testing.T, holding string, replacements ...string) string {
	t.Helper()
	for i, block := range strings.Split(string(must(os.ReadFile("../../docs/reference/access.md"))), "```") {
		if language, text, _ := strings.Cut(block, "\n"); i%2 == 1 && strings.Contains(text, holding) {
			path := filepath.Join(t.TempDir(), "config."+language)
			if err := os.WriteFile(path, []byte(strings.NewReplacer(replacements...).Replace(text)), 0o600); err != nil {
				t.Fatal(err)
			}
			return path
		}
	}
	t.Fatalf("the manual has no block with %q", holding)
	return ""
}

// get takes headers as name, value, name, value. A failure has the status 0.
func get(client *http.Client, url string, headers ...string) (status int, body string) {
	request := must(http.NewRequest(http.MethodGet, url, nil))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}
