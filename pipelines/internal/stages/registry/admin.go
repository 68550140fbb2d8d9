package registry

import (
	"crypto/subtle"
	"os"

	"github.com/weirflow/weir/internal/enginesecret"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/registryclient"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// ownsSecret reports whether a registry makes the secret in data_dir itself.
// An embedded Kafka has made one already.
func ownsSecret(c *config.Config) bool { return c.Registry.AdminToken == "" && !c.Kafka.Embedded() }

// adminCheck returns the function that checks an admin's token. If no token can be determined,
// it admits nobody.
func adminCheck(env *stage.Env) func(token string) bool {
	c := env.Config
	// It is read for each call, since the embedded Kafka may start later, or with a new secret.
	wanted := func() (string, error) { return registryclient.AdminToken(c) }
	if ownsSecret(c) {
		var secret string
		err := os.MkdirAll(c.DataDir, 0o750)
		if err == nil {
			secret, err = enginesecret.Create(c.DataDir)
		}
		if err != nil {
			env.Log.Warn("nobody can drain, ban or push; set registry.admin_token, or a data_dir that can be written", "error", err)
		}
		wanted = func() (string, error) { return registryclient.TokenOf(secret), err }
	}
	return func(token string) bool {
		want, err := wanted()
		return err == nil && subtle.ConstantTimeCompare([]byte(token), []byte(want)) == 1
	}
}

// announceSecret lets this user's commands find the registry's own secret from any folder.
func announceSecret(env *stage.Env) (withdraw func()) {
	if c := env.Config; ownsSecret(c) {
		withdraw, err := enginesecret.Announce(c.DataDir, registryclient.SecretAddress(c))
		if err == nil {
			return withdraw
		}
		env.Log.Debug("an admin's commands will need this data_dir", "error", err)
	}
	return func() {}
}
