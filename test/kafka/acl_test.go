//go:build suite

package kafka

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/sim/pcapgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// The plain listener's anonymous user is the administrator. The other listener
// takes unsigned tokens, and knows a user by their subject.
const secured = `listeners=PLAINTEXT://$BROKER,CONTROLLER://$CONTROLLER,SASL_PLAINTEXT://%[1]s
advertised.listeners=PLAINTEXT://$BROKER,SASL_PLAINTEXT://%[1]s
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_PLAINTEXT:SASL_PLAINTEXT
sasl.enabled.mechanisms=OAUTHBEARER
listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS
group.min.session.timeout.ms=6000
`

func token(user string) string {
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	return encode(`{"alg":"none"}`) + "." + encode(fmt.Sprintf(`{"sub":%q,"exp":%d}`, user, time.Now().Add(time.Hour).Unix())) + "."
}

type cluster struct {
	*testing.T
	address, tokenURL string
	admin             *kadm.Client
	issued            atomic.Int32 // tokens
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{T: t, address: weirtest.FreeAddress(t)}
	client, err := kgo.NewClient(kgo.SeedBrokers(weirtest.Apache(t, fmt.Sprintf(secured, c.address)).Address))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		user, secret, _ := r.BasicAuth()
		if secret != "s3cret" || r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "kafka" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error": "invalid_client"}`)
			return
		}
		c.issued.Add(1)
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "bearer", "expires_in": 3600}`, token(user))
	}))
	t.Cleanup(provider.Close)
	c.admin, c.tokenURL = kadm.NewClient(client), provider.URL
	return c
}

func (c *cluster) site(user string, sets ...string) *weirtest.Site {
	site := weirtest.NewSite(c.T, "kafka.brokers="+c.address, "kafka.compression=gzip", "rib.checkpoint_interval=1s", fmt.Sprintf(
		"kafka.sasl={mechanism: oauthbearer, token_url: %q, username: %s, password: s3cret, scopes: [kafka], extensions: {tenant: a}}", c.tokenURL, user))
	site.Set(sets...)
	return site
}

// allow grants operations on all that starts with the names, and waits until the broker knows.
func (c *cluster) allow(user string, acl *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
	c.Helper()
	acl.Allow("User:" + user).AllowHosts("*").ResourcePatternType(kadm.ACLPatternPrefixed).Operations(operations...)
	if _, err := c.admin.CreateACLs(c.Context(), acl); err != nil {
		c.Fatal(err)
	}
	weirtest.Eventually(c.T, func() error {
		found, err := c.admin.DescribeACLs(c.Context(), acl)
		for _, f := range found {
			if len(f.Described) == 0 {
				return fmt.Errorf("%+v is not in force", f)
			}
		}
		return err
	})
}

func topics(names ...string) *kadm.ACLBuilder { return kadm.NewACLs().Topics(names...) }

func (c *cluster) awaitSetting(key, want string) {
	c.Helper()
	c.awaitText(func() string {
		described, _ := c.admin.DescribeTopicConfigs(c.Context(), schemas.TopicFlows)
		for _, topic := range described {
			for _, setting := range topic.Configs {
				if setting.Key == key {
					return "<" + setting.MaybeValue() + ">"
				}
			}
		}
		return ""
	}, "<"+want+">")
}

func (c *cluster) awaitText(read func() string, want string) {
	c.Helper()
	weirtest.Eventually(c.T, func() error {
		if got := read(); !strings.Contains(got, want) {
			return fmt.Errorf("%q is not in:\n%s", want, got)
		}
		return nil
	})
}

func (c *cluster) expectRefusal(site *weirtest.Site, want string, args ...string) {
	c.Helper()
	if r := site.Try(args...); r.Status != 1 || !strings.Contains(r.Stderr, want) {
		c.Errorf("weir %s: want %q, got %+v", strings.Join(args, " "), want, r)
	}
}

func sendFlow(t *testing.T, site *weirtest.Site) {
	weirtest.Send(t, weirtest.Dial(t, "udp", "127.0.0.1", site.Flows), oneFlow()...)
}

func oneFlow() [][]byte {
	return flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), []schemas.Flow{{
		SrcAddr: netip.MustParseAddr("10.1.0.1"), DstAddr: weirtest.Prefix.Addr(), Proto: 6, Bytes: 100, Packets: 1,
	}})
}

func TestACLsOfTheManualSufficeAndEachMissingOneIsNamed(t *testing.T) {
	c := newCluster(t)

	// Each refusal names the right that gets `weir migrate` one step further.
	admin := c.site("weir", "worker.output_only=true", "worker.output_topic=weir.out")
	c.expectRefusal(admin, "invalid_client", "migrate", "--set", "kafka.sasl.password=wrong")
	c.expectRefusal(admin, "Describe on topic weir.flows", "migrate")
	c.allow("weir", topics("weir."), kadm.OpWrite)
	c.expectRefusal(admin, "Create on topic weir.flows", "migrate")
	c.allow("weir", topics("weir."), kadm.OpCreate)
	c.expectRefusal(admin, "DescribeConfigs on topic weir.flows", "migrate")
	c.allow("weir", topics("weir."), kadm.OpDescribeConfigs)
	admin.Run("migrate", "--set", "kafka.retention=24h") // nothing differs, so nothing is altered
	c.awaitSetting("segment.ms", "14400000")
	c.expectRefusal(admin, "AlterConfigs on topic weir.flows", "migrate", "--set", "kafka.retention=48h")
	c.allow("weir", topics("weir."), kadm.OpAlterConfigs)
	admin.Run("migrate", "--set", "kafka.retention=48h")
	c.awaitSetting("retention.ms", "172800000")
	c.awaitSetting("segment.ms", "28800000")

	// A collector, with a token in a file.
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte(token("collector")+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	edge := c.site("", "kafka.sasl.token_url=", "kafka.sasl.token_file="+file)
	c.allow("collector", topics(schemas.TopicFlows, schemas.TopicBMP, schemas.TopicState), kadm.OpDescribe)
	c.allow("collector", topics(schemas.TopicBMP, schemas.TopicStatus), kadm.OpWrite)
	c.allow("collector", topics(schemas.TopicResend), kadm.OpRead, kadm.OpCreate)
	collector := edge.Start("collect")
	sendFlow(t, edge)
	c.awaitText(collector.Log, "Write on topic weir.flows")
	collector.Stop()
	c.allow("collector", topics(schemas.TopicFlows), kadm.OpWrite)
	collector = edge.Start("collect")
	router := weirtest.OpenBMP(t, "127.0.0.1", edge.BMP)
	weirtest.Send(t, router, weirtest.Announcement(64500))
	c.awaitText(func() string {
		ends, _ := c.admin.ListEndOffsets(t.Context(), schemas.TopicBMP)
		var records int64
		ends.Each(func(o kadm.ListedOffset) { records += o.Offset })
		return fmt.Sprint(records >= 2)
	}, "true")
	// Kafka loses the start of that session.
	ends, err := c.admin.ListEndOffsets(t.Context(), schemas.TopicBMP)
	if err == nil {
		_, err = c.admin.DeleteRecords(t.Context(), ends.Offsets())
	}
	if err != nil {
		t.Fatal(err)
	}

	// The rest.
	c.expectRefusal(admin, "Read on topic weir.status", "status", "--set", "http.listen=")
	c.allow("weir", topics("weir."), kadm.OpRead, kadm.OpDelete)
	c.awaitText(func() string { r := admin.Try("status"); return r.Stdout + r.Stderr }, "Read on group weir.enrich")
	c.allow("weir", kadm.NewACLs().Groups("weir."), kadm.OpRead)
	core, before := c.site("weir", "overlay.listen="+weirtest.FreeAddress(t)), c.issued.Load()
	up := core.Start("up")
	if issued := c.issued.Load() - before; issued != 1 {
		t.Errorf("one process asked for %d tokens", issued)
	}

	// The worker finds the router incomplete, and has the collector close its session.
	_ = router.SetReadDeadline(time.Now().Add(weirtest.Timeout))
	if _, err := router.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("the incomplete router's session is not closed: %v", err)
	}
	weirtest.Send(t, weirtest.OpenBMP(t, "127.0.0.1", edge.BMP), weirtest.Announcement(64500), weirtest.EndOfRIB())
	core.Await("SELECT count() FROM routes WHERE action = 'announce'", "1")
	up.AwaitMetric(0, "weir_rib_router_incomplete")
	sendFlow(t, edge)
	core.Await("SELECT count(), any(dst_as) FROM flows", "1\t64500")

	// The commands with topics and groups of their own.
	capture := filepath.Join(t.TempDir(), "flows.pcap")
	var packets []pcapgen.Packet
	for _, datagram := range oneFlow() {
		packets = append(packets, pcapgen.Packet{Time: time.Now(), Data: pcapgen.UDP(netip.MustParseAddrPort("192.0.2.9:2055"), datagram)})
	}
	if err := os.WriteFile(capture, pcapgen.File(packets...), 0o600); err != nil {
		t.Fatal(err)
	}
	core.Run("import", capture)
	c.expectRefusal(core, "--force", "import", capture)
	core.Await("SELECT count() FROM flows", "2")
	if r := core.Try("replay", "--from", "-1h"); r.Status != 0 || strings.Contains(r.Stderr, "AUTHORIZATION") {
		t.Errorf("weir replay: %+v", r)
	}
	for _, topic := range []string{schemas.TopicFlows, schemas.TopicBMP} {
		core.Run("resume", "--topic", topic, "--partition", "0", "--from", "-1h")
	}
	c.expectRefusal(core, "worker.session_timeout", "enrich", "--set", "worker.session_timeout=2s", "--set", "worker.group=weir.hasty", "--set", "http.listen=")

	core.Run("store", "put", "networks", "10.0.0.0/8@blue", "lab")
	c.awaitText(func() string { return core.Run("status", "problems") }, "weir.flows, weir.imports, weir.metadata")
	c.awaitSetting("retention.ms", "172800000") // `weir up` had no kafka.retention
	up.Stop()
	if log := up.Log() + collector.Log(); strings.Contains(log, "AUTHORIZATION") {
		t.Errorf("a right is missing:\n%s", log)
	}
}
