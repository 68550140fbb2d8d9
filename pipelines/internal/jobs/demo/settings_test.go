package demo

import (
	"slices"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/config"
)

// isolated returns the config that a demo runs with, for a user's settings.
func isolated(t *testing.T, sets ...string) *config.Config {
	t.Helper()
	own, err := config.Source{Sets: sets}.Load()
	if err != nil {
		t.Fatal(err)
	}
	c, err := config.Source{Sets: slices.Concat(sets, Isolate(own, t.TempDir()))}.Load()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestIsolateKeepsSimulatedFlowsFromOtherCollectors(t *testing.T) {
	c := isolated(t, "collect.forward=192.0.2.9:2055", "collect.bgp_listen=:179", "collect.bgp_peers=[{subnet: 192.0.2.1}]")
	if len(c.Collect.Forward) > 0 || c.Collect.BGPListen != "" {
		t.Errorf("the demo forwards to %q, and listens for BGP on %q", c.Collect.Forward, c.Collect.BGPListen)
	}
}

func TestIsolateLeavesOutTheLoginsOfRealServers(t *testing.T) {
	const tls = "{enabled: true, ca_file: ca.pem, cert_file: a.pem, key_file: a.key, server_name: a.example.net}"
	for _, sasl := range []string{
		"{mechanism: plain, username: weir, password: secret}",
		"{mechanism: oauthbearer, token_file: token}",
		`{mechanism: oauthbearer, username: weir, password: secret, token_url: "https://login.example.net", token_ca_file: ca.pem, scopes: [a], extensions: {b: c}}`,
	} {
		c := isolated(t, "kafka.brokers=192.0.2.1:9092", "kafka.replicas=3", "kafka.tls="+tls, "kafka.sasl="+sasl,
			"clickhouse={addresses: ['192.0.2.1:9440'], cluster: flows, username: weir, password: secret}", "clickhouse.tls="+tls)
		if !c.Kafka.Embedded() || c.Kafka.Replicas > 1 || !c.ClickHouse.Embedded() || c.ClickHouse.TLS != (config.TLS{}) {
			t.Errorf("with %s, the demo has %+v and %+v", sasl, c.Kafka, c.ClickHouse)
		}
	}
}
