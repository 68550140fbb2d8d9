package chdb

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"strings"
)

// checkDigest fails unless a library is, byte for byte, a build that is pinned
// here. Hashing one takes a second, so a note beside it keeps the result for as
// long as its size and time stay the same.
func checkDigest(library string, known map[string]build) error {
	file, err := os.Open(library)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	stamp := fmt.Sprintf("%d %d ", info.Size(), info.ModTime().UnixNano())
	note, _ := os.ReadFile(library + ".sha256")
	digest, fresh := strings.CutPrefix(string(note), stamp)
	if !fresh || len(digest) != 2*sha256.Size {
		hash := sha256.New()
		if _, err := io.Copy(hash, file); err != nil {
			return err
		}
		digest = fmt.Sprintf("%x", hash.Sum(nil))
		_ = os.WriteFile(library+".sha256", []byte(stamp+digest), 0o600) // without it, the next start hashes again
	}
	for _, b := range known {
		if b.librarySHA256 == digest {
			return nil
		}
	}
	return fmt.Errorf("this release does not know its SHA-256, %s, and leaves it unpatched", digest)
}
