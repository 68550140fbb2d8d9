// Package config declares and loads Weir's settings. Each section has a file
// with its struct, defaults and checks. A key's `doc` tag is its reference
// entry, and a value of type Secret is never shown.
package config

import (
	"errors"
	"regexp"
)

// Config is every setting.
type Config struct {
	Site    string `koanf:"site" doc:"This site's name. It is stored with every flow and route collected here."`
	DataDir string `koanf:"data_dir" doc:"The folder of the embedded engines, and of their secret."`

	Log        Log        `koanf:"log"`
	HTTP       HTTP       `koanf:"http"`
	Kafka      Kafka      `koanf:"kafka"`
	ClickHouse ClickHouse `koanf:"clickhouse"`
	Collect    Collect    `koanf:"collect"`
	Decode     Decode     `koanf:"decode"`
	RIB        RIB        `koanf:"rib"`
	Worker     Worker     `koanf:"worker"`
	Enrich     Enrich     `koanf:"enrich"`
	Detect     Detect     `koanf:"detect"`
	Registry   Registry   `koanf:"registry"`
	Overlay    Overlay    `koanf:"overlay"`
	Relay      Relay      `koanf:"relay"`
	Console    Console    `koanf:"console"`
	Billing    Billing    `koanf:"billing"`

	given       map[string]bool // the keys that the file, the environment or a flag set at start
	runsEngines bool
}

const defaultDataDir = "./weir-data"

// Log sets what is logged, and how.
type Log struct {
	Level  string `koanf:"level" doc:"The lowest level that is logged: debug, info, warn or error."`
	Format string `koanf:"format" doc:"The format of log lines: text or json."`
}

// Default returns the settings that hold when nothing is configured.
func Default() *Config {
	return &Config{
		Site:       "default",
		DataDir:    defaultDataDir,
		Log:        Log{Level: "info", Format: "text"},
		HTTP:       HTTP{Listen: "127.0.0.1:8080"},
		Kafka:      defaultKafka(),
		ClickHouse: defaultClickHouse(),
		Collect:    defaultCollect(),
		Decode:     defaultDecode(),
		RIB:        defaultRIB(),
		Worker:     defaultWorker(),
		Enrich:     defaultEnrich(),
		Detect:     defaultDetect(),
		Registry:   defaultRegistry(),
		Overlay:    defaultOverlay(),
		Relay:      defaultRelay(),
		Console:    defaultConsole(),
		Billing:    defaultBilling(),
	}
}

var sitePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// Validate reports the values that cannot work, each with its key.
func (c *Config) Validate() error {
	return errors.Join(
		require(sitePattern.MatchString(c.Site), "site",
			"%q must be 1 to 63 letters, digits, dots, dashes or underscores", c.Site),
		require(c.DataDir != "", "data_dir", "must not be empty"),
		oneOf("log.level", &c.Log.Level, "debug", "info", "warn", "error"),
		oneOf("log.format", &c.Log.Format, "text", "json"),
		c.HTTP.validate(),
		c.Kafka.validate(),
		c.ClickHouse.validate(),
		c.Collect.validate(),
		c.Decode.validate(),
		c.RIB.validate(),
		c.Worker.validate(),
		c.Enrich.validate(),
		c.Detect.validate(),
		c.Detect.Mitigation.validate(c.Collect.Allow),
		c.Registry.validate(),
		c.Overlay.validate(),
		c.Relay.validate(),
		c.Console.validate(),
		c.Billing.validate(),
		c.validateGrants(),
		c.validateViews(),
	)
}
