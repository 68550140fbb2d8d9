//go:build suite

// Package snmp runs weir against Debian's snmpd.
package snmp

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

const description = `Transit: "Acme" <b>&amp;</b> =cmd()`

// agentConfig gives the loopback interface, whose ifIndex is 1, a description and a speed.
var agentConfig = `sysName edge1.ams
rocommunity s3cret 127.0.0.0/8
createUser private SHA-256 authphrase AES privphrase
rouser private priv
createUser signed SHA authphrase
rouser signed auth
override .1.3.6.1.2.1.31.1.1.1.18.1 octet_str 0x` + hex.EncodeToString([]byte(description)) + `
override .1.3.6.1.2.1.31.1.1.1.15.1 uinteger 400000
`

func startAgent(t *testing.T) (agent *weirtest.Process, port uint16) {
	dir, address := t.TempDir(), weirtest.FreeAddress(t)
	conf := filepath.Join(dir, "agent.conf")
	if err := os.WriteFile(conf, []byte(agentConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("/usr/sbin/snmpd", "-f", "-Lo", "-C", "-c", conf, "-I", "-smux", "udp:"+address)
	cmd.Env = append(os.Environ(), "MIBS=", "SNMP_PERSISTENT_DIR="+dir)
	agent = weirtest.Launch(t, cmd)
	weirtest.Eventually(t, func() error {
		if !strings.Contains(agent.Log(), "NET-SNMP version") {
			return fmt.Errorf("snmpd has not started:\n%s", agent.Log())
		}
		return nil
	})
	return agent, netip.MustParseAddrPort(address).Port()
}

// send sends one flow from each exporter, 192.0.2.1 and up, marked by its size.
func send(t *testing.T, site *weirtest.Site, exporters int, bytes uint64) {
	conn := weirtest.Dial(t, "udp", "127.0.0.1", site.Flows)
	for n := range exporters {
		encoder := flowgen.NewEncoder(schemas.SFlow5)
		encoder.Agent = netip.AddrFrom4([4]byte{192, 0, 2, byte(n + 1)})
		weirtest.Send(t, conn, encoder.Encode(time.Now(), []schemas.Flow{{
			SrcAddr: netip.MustParseAddr("10.0.0.1"), DstAddr: netip.MustParseAddr("10.0.0.2"),
			Proto: 17, Bytes: bytes, Packets: 1, SamplingRate: 1, InIf: 1, OutIf: 999_999,
		}})...)
	}
}

func TestSNMP(t *testing.T) {
	agent, port := startAgent(t)
	credentials := []string{
		"community: s3cret",
		"username: private, auth_protocol: SHA-256, auth_password: authphrase, privacy_protocol: AES-128, privacy_password: privphrase",
		"username: signed, auth_protocol: sha, auth_password: authphrase",
		"community: mistaken",
		"username: signed, auth_protocol: sha, auth_password: mistaken",
	}
	var targets []string
	for n, c := range credentials {
		targets = append(targets, fmt.Sprintf("{subnet: 192.0.2.%d, host: 127.0.0.1, port: %d, %s}", n+1, port, c))
	}
	site := weirtest.NewSite(t, "enrich.snmp.timeout=1s", "enrich.snmp.targets=["+strings.Join(targets, ", ")+"]",
		"enrich.exporters={identity: agent}",
		`enrich.classifiers.interfaces={when: 'interface.description matches "Transit: .(Acme)"', provider: $1}`)
	check := func(bytes uint64) {
		t.Helper()
		known := fmt.Sprintf("edge1.ams\tlo\t%X\t400000\tAcme\t999999", description)
		site.Await(fmt.Sprintf(`SELECT exporter_name, in_if_name, hex(in_if_description), in_if_speed, in_if_provider, out_if
			FROM flows WHERE bytes = %d AND exporter_name != '' ORDER BY exporter`, bytes), strings.Join([]string{known, known, known}, "\n"))
		site.Await(fmt.Sprintf("SELECT count() FROM flows WHERE bytes = %d", bytes), "5")
	}

	up := site.Start("up")
	send(t, site, len(credentials), 100)
	up.AwaitMetric(3, "weir_enrich_polls_total", `result="ok"`)
	up.AwaitMetric(2, "weir_enrich_polls_total", `result="failed"`)
	weirtest.Eventually(t, func() error {
		report, _, _ := strings.Cut(site.Try("status").Stdout, "\nSetup") // which may name one of them again
		if strings.Count(report, "SNMP is failing") != 2 || strings.Count(report, "edge1.ams") != 3 {
			return fmt.Errorf("the status lacks two failures or three names:\n%s", report)
		}
		return nil
	})
	send(t, site, len(credentials), 200)
	check(200)
	if log := up.Log(); strings.Contains(log, "mistaken") || strings.Contains(log, "s3cret") {
		t.Errorf("the log has a secret:\n%s", log)
	}

	// With the agent gone, a restarted worker can only have the names from Kafka.
	agent.Stop()
	up.Stop()
	site.Start("up")
	send(t, site, len(credentials), 300)
	check(300)
}
