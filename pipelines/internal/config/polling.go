package config

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// SNMP sets which exporters are asked for their names and interfaces over SNMP.
type SNMP struct {
	Interval        time.Duration `koanf:"interval" doc:"How often an exporter that sends flows is polled."`
	CounterInterval time.Duration `koanf:"counter_interval" doc:"How often its interface counters are polled, from 1s to 5m. 0 turns that off."`
	Timeout         time.Duration `koanf:"timeout" doc:"How long to wait for one answer. A request is sent up to three times."`
	Targets         []SNMPTarget  `koanf:"targets" doc:"Credentials, by subnet. An exporter uses the longest subnet's, and is not polled if none covers it."`
}

// SNMPTarget holds the credentials of some exporters.
type SNMPTarget struct {
	Scope           `koanf:",squash"`
	Host            string   `koanf:"host" doc:"The host to poll, if not the exporter's own address."`
	Port            uint16   `koanf:"port" doc:"The UDP port. 0 means 161."`
	Community       Secret   `koanf:"community" doc:"The community, for SNMP v2c."`
	Communities     []Secret `koanf:"communities" doc:"Several communities in place of one. Each exporter is polled with the first that it answers to."`
	Username        string   `koanf:"username" doc:"The user, for SNMP v3."`
	AuthProtocol    string   `koanf:"auth_protocol" doc:"md5, sha, sha224, sha256, sha384 or sha512. Empty means no authentication."`
	AuthPassword    Secret   `koanf:"auth_password" doc:"The authentication pass phrase."`
	PrivacyProtocol string   `koanf:"privacy_protocol" doc:"des, aes, aes192 or aes256, or Cisco's aes192c or aes256c. Empty means no encryption."`
	PrivacyPassword Secret   `koanf:"privacy_password" doc:"The encryption pass phrase."`
	Context         string   `koanf:"context" doc:"The SNMP v3 context name."`
}

const maxCommunities = 16

// AllCommunities returns those to try, in order.
func (t *SNMPTarget) AllCommunities() []Secret {
	if t.Community == "" {
		return t.Communities
	}
	return append([]Secret{t.Community}, t.Communities...)
}

// GNMI sets which exporters are asked for their names and interfaces over gNMI.
type GNMI struct {
	Interval        time.Duration `koanf:"interval" doc:"How often an exporter that sends flows is polled."`
	CounterInterval time.Duration `koanf:"counter_interval" doc:"How often its interface counters are polled, from 1s to 5m. 0 turns that off."`
	Timeout         time.Duration `koanf:"timeout" doc:"How long one poll may take."`
	Targets         []GNMITarget  `koanf:"targets" doc:"Credentials, by subnet. An exporter uses the longest subnet's, and is not polled if none covers it."`
	Models          []GNMIModel   `koanf:"models" doc:"Paths for routers that the built-in models do not fit."`
}

// GNMITarget holds the credentials of some exporters.
type GNMITarget struct {
	Scope    `koanf:",squash"`
	Host     string `koanf:"host" doc:"The host to poll, if not the exporter's own address."`
	Port     uint16 `koanf:"port" doc:"The TCP port. 0 means 9339, or 57400 if the model is one of Nokia's."`
	Model    string `koanf:"model" doc:"Which paths to read: openconfig, srlinux, sros, sros-global, or a name from enrich.gnmi.models. Empty tries those of enrich.gnmi.models, then the first three."`
	Username string `koanf:"username" doc:"The user."`
	Password Secret `koanf:"password" doc:"That user's password."`
	Insecure bool   `koanf:"insecure" doc:"Connect without TLS, which is otherwise always on."`
	TLS      TLS    `koanf:"tls"`

	Fingerprints []Fingerprint `koanf:"fingerprints" doc:"SHA-256 fingerprints of certificates to trust, whatever their issuer, names and dates, such as routers' factory ones. No other is then trusted."`
}

// Fingerprint is the SHA-256 digest of a certificate.
type Fingerprint [sha256.Size]byte

// fingerprintLabel matches what openssl, routers and browsers print before the digits.
var fingerprintLabel = regexp.MustCompile(`(?i)^(sha-?256)? *(fingerprint)? *[=:/]?`)

// UnmarshalText reads hexadecimal digits, which colons, dashes or spaces may part.
func (f *Fingerprint) UnmarshalText(text []byte) error {
	digits := strings.NewReplacer(":", "", "-", "", " ", "").Replace(fingerprintLabel.ReplaceAllString(string(text), ""))
	digest, err := hex.DecodeString(digits)
	if err != nil || len(digest) != len(f) {
		return fmt.Errorf("%q is not a SHA-256 fingerprint, which has 64 hexadecimal digits; `openssl x509 -noout -fingerprint -sha256` prints one", text)
	}
	*f = Fingerprint(digest)
	return nil
}

func (f Fingerprint) String() string { return strings.ReplaceAll(fmt.Sprintf("% X", f[:]), " ", ":") }

// MarshalText writes the fingerprint as openssl does.
func (f Fingerprint) MarshalText() ([]byte, error) { return []byte(f.String()), nil }

func (s *SNMP) validate() error {
	return errors.Join(
		require(s.Interval >= time.Second, "enrich.snmp.interval", "%v must be at least 1s", s.Interval),
		checkCounterInterval("enrich.snmp.counter_interval", s.CounterInterval),
		positive("enrich.snmp.timeout", s.Timeout),
		each("enrich.snmp.targets", s.Targets, (*SNMPTarget).validate),
	)
}

func checkCounterInterval(key string, d time.Duration) error {
	return require(d == 0 || d >= time.Second && d <= 5*time.Minute, key, "%v must be from 1s to 5m, or 0 to poll no counters", d)
}

// protocolAliases turns what routers and net-snmp call a protocol into our name for it.
var protocolAliases = strings.NewReplacer("-", "", "sha-1", "sha", "sha1", "sha", "aes-128", "aes", "aes128", "aes")

func (t *SNMPTarget) validate(key string) error {
	t.AuthProtocol = protocolAliases.Replace(strings.ToLower(t.AuthProtocol))
	t.PrivacyProtocol = protocolAliases.Replace(strings.ToLower(t.PrivacyProtocol))
	return errors.Join(
		require((len(t.AllCommunities()) == 0) != (t.Username == ""), key, "give either community or communities, for SNMP v2c, or username, for v3"),
		require(len(t.Communities) <= maxCommunities, key+".communities", "more than the limit of %d; give the others a subnet of their own", maxCommunities),
		require(!slices.Contains(t.Communities, ""), key+".communities", "has an empty item; remove it"),
		optionalOneOf(key+".auth_protocol", &t.AuthProtocol, "md5", "sha", "sha224", "sha256", "sha384", "sha512"),
		optionalOneOf(key+".privacy_protocol", &t.PrivacyProtocol, "des", "aes", "aes192", "aes256", "aes192c", "aes256c"),
		require((t.AuthProtocol == "") == (t.AuthPassword == ""), key, "set both auth_protocol and auth_password, or neither"),
		require((t.PrivacyProtocol == "") == (t.PrivacyPassword == ""), key, "set both privacy_protocol and privacy_password, or neither"),
		require(t.PrivacyProtocol == "" || t.AuthProtocol != "", key, "privacy_protocol needs auth_protocol"),
	)
}

func (g *GNMI) validate() error {
	return errors.Join(
		require(g.Interval >= time.Second, "enrich.gnmi.interval", "%v must be at least 1s", g.Interval),
		checkCounterInterval("enrich.gnmi.counter_interval", g.CounterInterval),
		positive("enrich.gnmi.timeout", g.Timeout),
		g.validateModels(),
		each("enrich.gnmi.targets", g.Targets, func(t *GNMITarget, key string) error {
			return errors.Join(
				optionalOneOf(key+".model", &t.Model, g.modelNames()...),
				t.TLS.validate(key+".tls"),
				require(!t.Insecure || t.TLS == TLS{} && len(t.Fingerprints) == 0, key, "insecure turns TLS off, so it cannot go with tls or fingerprints"),
				require(t.TLS.CAFile == "" || len(t.Fingerprints) == 0, key, "give either fingerprints or tls.ca_file"),
			)
		}),
	)
}
