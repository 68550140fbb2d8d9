package cli

import (
	"strings"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/jobs/demo"
)

func TestDemoCommandsClearLoginsAndShowNoSecret(t *testing.T) {
	c := config.Default()
	c.Kafka.Brokers, c.Kafka.TLS.CAFile = []string{"192.0.2.1:9092"}, "ca.pem"
	c.Kafka.SASL = config.SASL{Mechanism: "oauthbearer", Username: "weir", Password: "hunter2", TokenURL: "https://login.example.net", Scopes: []string{"a"}}
	c.ClickHouse.Addresses, c.ClickHouse.Password, c.ClickHouse.TLS.Enabled = []string{"192.0.2.1:9440"}, "hunter2", true
	sets := demo.Redirect(c)
	line := commandLine(config.Source{Sets: append(sets, "kafka.sasl.password=hunter2")}, nil)
	if strings.Count(line, " --set ") != len(sets) || strings.Contains(line, "hunter2") {
		t.Errorf("the command is %s, for the settings %q", line, sets)
	}
}
