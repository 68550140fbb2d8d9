package registryclient

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/registry"
)

// DialAdmin is like Dial, and the client has an admin's token if this process can find one.
func DialAdmin(c *config.Config) (*registry.Client, error) {
	token, _ := AdminToken(c) // reads need no token, and Explain covers the refusal of other calls
	return dial(&c.Registry, token)
}

// AdminToken returns registry.admin_token, or else the token that the secret in data_dir gives.
func AdminToken(c *config.Config) (string, error) {
	if c.Registry.AdminToken != "" {
		return string(c.Registry.AdminToken), nil
	}
	secret, err := c.EngineSecret(SecretAddress(c))
	if err != nil {
		return "", err
	}
	return TokenOf(secret), nil
}

// SecretAddress is the address under which the owner's commands find the data_dir of a running registry.
func SecretAddress(c *config.Config) string {
	if c.Kafka.Embedded() {
		return c.Kafka.EmbeddedListen
	}
	return c.Registry.Listen
}

// TokenOf derives an admin's token from a data folder's secret. The secret itself
// opens the embedded engines, so it is never sent to a registry.
func TokenOf(secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte("weir registry admin"))
	return hex.EncodeToString(mac.Sum(nil))
}
