//go:build suite

package access

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

// whoHeader tells the provider who signs in: an email address, then groups.
const whoHeader = "X-Test-Who"

// startProvider runs an OpenID Connect provider that asks for no password, and returns its URL.
func startProvider(t *testing.T) string {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	encode := base64.RawURLEncoding.EncodeToString
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	answer := func(path string, body func(*http.Request) any) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(body(r))
		})
	}
	type object = map[string]any
	answer("/.well-known/openid-configuration", func(*http.Request) any {
		return object{"issuer": server.URL, "authorization_endpoint": server.URL + "/authorize", "token_endpoint": server.URL + "/token", "jwks_uri": server.URL + "/keys"}
	})
	answer("/keys", func(*http.Request) any {
		return object{"keys": []object{{"kty": "RSA", "alg": "RS256", "n": encode(key.N.Bytes()), "e": "AQAB"}}}
	})
	mux.HandleFunc("/authorize", func(w http.ResponseWriter, r *http.Request) {
		back := url.Values{"state": {r.FormValue("state")}, "code": {r.Header.Get(whoHeader)}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+back.Encode(), http.StatusFound)
	})
	answer("/token", func(r *http.Request) any {
		who := strings.Fields(r.FormValue("code"))
		claims := object{"iss": server.URL, "aud": "weir", "sub": who[0], "email": who[0], "groups": who[1:], "exp": time.Now().Add(time.Hour).Unix()}
		signed := encode([]byte(`{"alg":"RS256"}`)) + "." + encode(must(json.Marshal(claims)))
		digest := sha256.Sum256([]byte(signed))
		signature := must(rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:]))
		return object{"access_token": "unused", "token_type": "Bearer", "expires_in": 3600, "id_token": signed + "." + encode(signature)}
	})
	return server.URL
}
