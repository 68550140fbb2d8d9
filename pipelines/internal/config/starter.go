package config

import _ "embed"

// Starter is the config that `weir init` writes, and the Debian package installs.
//
//go:embed starter.yaml
var Starter string
