package config

import (
	"errors"
	"fmt"

	"github.com/weirflow/weir/internal/enginesecret"
)

// ErrNoSecret is a failure to find the embedded engines' secret.
var ErrNoSecret = errors.New("cannot read the embedded engines' secret")

// RunEngines notes that this process runs the embedded engines, so that their
// secret is the one in its own data_dir. Call it before any stage starts.
func (c *Config) RunEngines() { c.runsEngines = true }

// EngineSecret returns the secret of the embedded engine at an address. Unless
// data_dir is set and has one, that engine may have been started in any folder.
func (c *Config) EngineSecret(address string) (string, error) {
	secret, err := enginesecret.Read(c.DataDir)
	if err == nil && (c.runsEngines || c.given["data_dir"] || c.DataDir != defaultDataDir) {
		return secret, nil
	}
	if link, err := enginesecret.Link(address); err == nil {
		if running, err := enginesecret.Read(link); err == nil {
			return running, nil
		}
	}
	if err != nil {
		return "", fmt.Errorf("%w (%w); run this as the user who runs `weir up`, with the same --config or data_dir", ErrNoSecret, err)
	}
	return secret, nil
}
