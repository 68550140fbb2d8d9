// Package enginesecret keeps the password of the embedded Kafka and ClickHouse, in the data folder.
package enginesecret

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/weirflow/weir/internal/atomicfile"
	"github.com/weirflow/weir/internal/bounded"
)

// User is the name that goes with the secret, in both engines.
const User = "weir"

const fileName = "secret"

// Create returns a data folder's secret, and makes one if there is none. Only its owner can read it afterwards.
func Create(dataDir string) (string, error) {
	path := filepath.Join(dataDir, fileName)
	if err := os.Chmod(path, 0o600); errors.Is(err, fs.ErrNotExist) {
		if err := atomicfile.CreateIfMissing(path, []byte(rand.Text()+"\n"), 0o600); err != nil {
			return "", err
		}
	} else if err != nil {
		return "", err
	}
	return Read(dataDir)
}

// Read returns a data folder's secret.
func Read(dataDir string) (string, error) {
	path := filepath.Join(dataDir, fileName)
	text, err := bounded.ReadFile(path, bounded.Credential)
	secret := strings.TrimSpace(string(text))
	if err == nil && secret == "" {
		err = fmt.Errorf("%s is empty; delete it, and `weir up` makes a new one", path)
	}
	return secret, err
}

// Link returns the path, in this user's cache, of a link to the data folder of the
// engine at an address. By it a command finds the secret from any working folder.
func Link(address string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "weir-engines", url.QueryEscape(address)), err
}

// Announce makes that link, and returns the function that removes it.
func Announce(dataDir, address string) (remove func(), err error) {
	link, err := Link(address)
	if err != nil {
		return nil, err
	}
	if dataDir, err = filepath.Abs(dataDir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(link), 0o700); err != nil {
		return nil, err
	}
	remove = func() { _ = os.Remove(link) } // if it stays, the next engine at that address replaces it
	remove()
	return remove, os.Symlink(dataDir, link)
}
