package metadata

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/pipelines/internal/metadata/device"
	"github.com/weirflow/weir/schemas"
)

// silentAgent is an SNMP agent on loopback that never answers.
func silentAgent(t *testing.T) (conn net.PacketConn, port uint16) {
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn, netip.MustParseAddrPort(conn.LocalAddr().String()).Port()
}

func TestPollOfSilentAgentDoesNotBlockEnrichment(t *testing.T) {
	silent, port := silentAgent(t)
	settings := fmt.Sprintf("enrich: {exporters: [{name: edge1}], snmp: {timeout: 1h, targets: [{subnet: 127.0.0.1, community: c, port: %d}]}}", port)
	s := newSite(t, settings)
	m := s.start()
	describe(m)
	_, _, err := silent.ReadFrom(make([]byte, 1500)) // the poll has begun, and will wait
	must(t, err)
	await(t, m, describe, "Name:edge1")

	s.save("weir.yaml", strings.Replace(settings, "1h", "10ms", 1))
	hasty := s.start()
	describe(hasty)
	await(t, hasty, problemsOf, "Subject:exporter 127.0.0.1 What:SNMP is failing: request timeout")
}

func TestPollSchedule(t *testing.T) {
	now := time.Now()
	ago := func(seconds time.Duration) time.Time { return now.Add(-seconds * time.Second) }
	for name, tc := range map[string]struct {
		attempt         attempt
		fetched, wanted time.Time
		due             bool
	}{
		"never fetched":                {due: true},
		"fetched by another lately":    {fetched: ago(100)},
		"fetched long ago":             {fetched: ago(700), due: true},
		"under way":                    {attempt: attempt{started: ago(700), running: true}},
		"an unlisted interface":        {fetched: ago(100), wanted: ago(1), due: true},
		"one right after a poll":       {fetched: ago(10), wanted: ago(1)},
		"one that a poll has followed": {fetched: ago(100), wanted: ago(200)},
		"failed once":                  {attempt: attempt{started: ago(40), failures: 1}, due: true},
		"failed often":                 {attempt: attempt{started: ago(40), failures: 3}},
		"new credentials":              {attempt: attempt{started: ago(1), failures: 3, settings: "old"}, due: true},
	} {
		if got := tc.attempt.due(&job{interval: 10 * time.Minute, wanted: tc.wanted}, tc.fetched, now); got != tc.due {
			t.Errorf("%s: due is %v", name, got)
		}
	}
}

func TestAwaitsFirstPollEndsWithAnAnswerOrAFailure(t *testing.T) {
	silent, port := silentAgent(t)
	settings := fmt.Sprintf("enrich: {snmp: {timeout: 1h, targets: [{subnet: 127.0.0.1, community: c, port: %d}]}}", port)
	s := newSite(t, settings)
	id := schemas.ExporterID{Site: "default", Addr: netip.MustParseAddr("127.0.0.1")}
	awaits := func(m *Service) string { return fmt.Sprint(m.AwaitsFirstPoll(id)) }
	waiting := s.start()
	if !waiting.AwaitsFirstPoll(id) || waiting.AwaitsFirstPoll(schemas.ExporterID{Site: "default", Addr: id.Addr.Next()}) {
		t.Error("only an exporter that a target covers awaits a poll")
	}
	_, _, err := silent.ReadFrom(make([]byte, 1500)) // asking has started the poll
	must(t, err)

	s.save("weir.yaml", strings.Replace(settings, "1h", "10ms", 1))
	hasty := s.start()
	await(t, hasty, awaits, "false")
	if !waiting.AwaitsFirstPoll(id) {
		t.Error("a poll that is under way is not awaited")
	}
	must(t, hasty.cache.Put(t.Context(), deviceKey(kindSNMP, id), time.Now(), device.Device{Name: "edge1"}))
	await(t, waiting, awaits, "false")
	if got := describe(waiting); !strings.Contains(got, "Name:edge1") {
		t.Errorf("the first flow after the wait has %s", got)
	}
}
