package config

import (
	"errors"
	"path/filepath"
	"strings"
	"time"
)

// maxRPKISources leaves room, among the 64 that the history can hold, for those that were renamed.
const maxRPKISources = 8

// RPKI names the sources of validated prefixes.
type RPKI struct {
	Servers    []string      `koanf:"servers" doc:"RPKI caches that speak RTR over plain TCP, as host:port. The VRPs of all servers and files count together."`
	Files      []string      `koanf:"files" doc:"JSON files that rpki-client or Routinator writes. A file is read again when it changes."`
	MaxFileAge time.Duration `koanf:"max_file_age" doc:"How long after it was made a file's VRPs expire."`
}

// Enabled reports whether there is a source.
func (r *RPKI) Enabled() bool { return len(r.Servers)+len(r.Files) > 0 }

func (r *RPKI) validate() error {
	r.Servers, r.Files = distinct(r.Servers, strings.ToLower), distinct(r.Files, filepath.Clean)
	return errors.Join(
		addresses("enrich.rpki.servers", r.Servers...),
		each("enrich.rpki.files", r.Files, func(path *string, key string) error {
			return require(*path != "" && !strings.Contains(*path, "://"), key, "%q must be the path of a file", *path)
		}),
		require(len(r.Servers)+len(r.Files) <= maxRPKISources, "enrich.rpki", "it takes at most %d servers and files", maxRPKISources),
		positive("enrich.rpki.max_file_age", r.MaxFileAge),
	)
}
