//go:build suite

package access

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirflow/weir/internal/sim/flowgen"
	"github.com/weirflow/weir/internal/weirtest"
	"github.com/weirflow/weir/schemas"
)

// oauth2Proxy is where `task oauth2-proxy` puts it.
const oauth2Proxy = "../../bin/oauth2-proxy/bin/oauth2-proxy"

func TestSingleSignOnGivesEachUserItsOwnFlows(t *testing.T) {
	site := weirtest.NewSite(t, "enrich.networks.prefixes=[{prefix: 10.1.0.0/16, name: acme, tenant: acme}, {prefix: 10.2.0.0/16, name: globex, tenant: globex}]")
	site.Start("up", "--config", fromManual(t, "proxy_groups_header"))
	// Three routers each see one flow: acme's, globex's, and one between them.
	for i, ends := range [][2]string{{"10.1.0.1", "198.51.100.1"}, {"198.51.100.1", "10.2.0.1"}, {"10.2.0.1", "10.1.0.1"}} {
		weirtest.Send(t, weirtest.Dial(t, "udp", fmt.Sprint("127.0.0.", i+2), site.Flows), flowgen.NewEncoder(schemas.IPFIX).Encode(time.Now(), []schemas.Flow{{
			SrcAddr: netip.MustParseAddr(ends[0]), DstAddr: netip.MustParseAddr(ends[1]), EType: 0x800, Proto: 6,
			Bytes: 100, Packets: 1, SamplingRate: 1, InIf: 1, OutIf: 2,
		}})...)
	}
	site.Await("SELECT count() FROM flows", "3")
	site.AwaitRollups()

	address := weirtest.FreeAddress(t)
	proxy := "http://" + address
	config := fromManual(t, "oidc_issuer_url", "https://login.example.net", startProvider(t), "https://weir.example.net", proxy, "127.0.0.1:8080", site.HTTP)
	weirtest.Launch(t, exec.Command(oauth2Proxy, "--config", config, "--http-address", address, "--cookie-secure=false"))
	weirtest.Eventually(t, func() error {
		if status, body := get(http.DefaultClient, proxy+"/ping"); status != http.StatusOK {
			return fmt.Errorf("oauth2-proxy: %d %s", status, body)
		}
		return nil
	})

	const all, acmes = "globex>acme >globex acme>", ">acme acme>"
	for _, tc := range []struct {
		who, more string
		headers   []string
		want      string
	}{
		{"a@isp.example noc", "", nil, all},
		{"a@isp.example noc", "&as=acme", nil, acmes},
		{"b@isp.example sales staff", "", nil, all},
		{"b@isp.example sales staff", "&as=acme", nil, "403"},
		{"billing@acme.example", "", nil, acmes},
		{"c@acme.example acme", "", nil, acmes},
		{"billing@acme.example", "", []string{"X-Forwarded-Groups", "noc"}, acmes},
		{"c@acme.example acme", "", []string{"Connection", "X-Forwarded-Groups"}, "403"},
		{"d@globex.example globex", "", nil, "403"},
		{"d@globex.example globex", "", []string{"X-Forwarded-Email", "billing@acme.example"}, "403"},
	} {
		browser := &http.Client{Jar: must(cookiejar.New(nil))}
		get(browser, proxy, whoHeader, tc.who)
		status, body := get(browser, proxy+"/api/v1/flows?format=csv&by=src_net_name,dst_net_name"+tc.more, tc.headers...)
		got := fmt.Sprint(status)
		if status == http.StatusOK {
			var ends []string
			for _, row := range must(csv.NewReader(strings.NewReader(body)).ReadAll())[1:] {
				ends = append(ends, strings.Join(row[len(row)-2:], ">"))
			}
			got = sorted(ends)
		}
		if got != sorted(strings.Fields(tc.want)) {
			t.Errorf("%+v: got %s from %.300s", tc, got, body)
		}
	}
}

func sorted(texts []string) string { return strings.Join(slices.Sorted(slices.Values(texts)), " ") }
