package kafka

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/pipelines/internal/config"
)

func mechanism(c *config.SASL) (sasl.Mechanism, error) {
	auth := scram.Auth{User: c.Username, Pass: string(c.Password)}
	switch c.Mechanism {
	case "scram-sha-256":
		return auth.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return auth.AsSha512Mechanism(), nil
	case "oauthbearer":
		token, err := bearerTokens(c)
		return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
			t, err := token()
			return oauth.Auth{Token: t, Extensions: c.Extensions}, err
		}), err
	}
	return plain.Auth{User: auth.User, Pass: auth.Pass}.AsMechanism(), nil
}

// tokenSources maps a process's *config.SASL to its oauth2.TokenSource. Clients come
// and go with each scan, and must not each ask the identity provider anew.
var tokenSources sync.Map

// bearerTokens returns the function that gives a token for each new session.
func bearerTokens(c *config.SASL) (func() (string, error), error) {
	if c.TokenFile != "" {
		return func() (string, error) {
			token, err := bounded.ReadFile(c.TokenFile, bounded.Credential)
			if err != nil {
				return "", fmt.Errorf("kafka.sasl.token_file: %w", err)
			}
			return strings.TrimSpace(strings.TrimPrefix(string(token), "\ufeff")), nil
		}, nil
	}
	shared, found := tokenSources.Load(c)
	if !found {
		tls, err := config.TLS{CAFile: c.TokenCAFile}.Client()
		if err != nil {
			return nil, fmt.Errorf("kafka.sasl.token_%w", err)
		}
		client := &http.Client{
			Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: tls, DisableKeepAlives: true},
			Timeout:   connectTimeout,
			// A redirect could take the secret to another host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		}
		grant := clientcredentials.Config{ClientID: c.Username, ClientSecret: string(c.Password), TokenURL: c.TokenURL, Scopes: c.Scopes}
		shared, _ = tokenSources.LoadOrStore(c, oauth2.ReuseTokenSourceWithExpiry(nil, provider{grant, client}, renewEarly))
	}
	source, _ := shared.(oauth2.TokenSource)
	return func() (string, error) {
		token, err := source.Token()
		if err != nil {
			return "", fmt.Errorf("getting a token from kafka.sasl.token_url: %w", err)
		}
		return token.AccessToken, nil
	}, nil
}

// renewEarly is how long before its end a token is replaced, so that a new session has time to work.
const renewEarly = 30 * time.Second

// provider gets a new token at each call, by RFC 6749's client credentials grant.
type provider struct {
	grant  clientcredentials.Config
	client *http.Client
}

func (p provider) Token() (*oauth2.Token, error) {
	token, err := p.grant.Token(context.WithValue(context.Background(), oauth2.HTTPClient, p.client))
	if err == nil && token.Expiry.IsZero() { // expires_in is optional, and the token ends all the same
		token.Expiry = time.Now().Add(2 * renewEarly)
	}
	return token, err
}
