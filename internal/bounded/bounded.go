// Package bounded reads whole files and streams, up to a limit that it names.
package bounded

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
)

// Credential is the limit for a file of certificates, a key or a token. The
// system's whole list of authorities takes about a twentieth of it.
const Credential = 4 << 20

// TooLargeError refuses input that is past its limit.
type TooLargeError struct{ Limit int64 }

func (e TooLargeError) Error() string {
	return "larger than the limit of " + humanize.IBytes(uint64(e.Limit))
}

// ReadFile is os.ReadFile with a limit. It refuses a larger regular file unread.
// Every error names the file.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var size int64
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	data, err := Read(f, size, limit)
	if errors.Is(err, TooLargeError{limit}) {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return data, err
}

// Read is io.ReadAll with a limit. Size is what r claims to hold, or at most 0 if that is unknown.
func Read(r io.Reader, size, limit int64) ([]byte, error) {
	if size > limit {
		return nil, TooLargeError{limit}
	}
	var data []byte
	var err error
	if r = io.LimitReader(r, limit+1); size > 0 {
		whole := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		_, err = whole.ReadFrom(r)
		data = whole.Bytes()
	} else {
		data, err = io.ReadAll(r) // it needs less memory on the way than a Buffer that doubles
	}
	if int64(len(data)) > limit {
		return nil, TooLargeError{limit}
	}
	return data, err
}
