package demo

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"github.com/weirflow/weir/pipelines/internal/config"
)

type object = map[string]any

func setting(key string, value any) string {
	text, _ := json.Marshal(value) // only plain values are given
	return key + "=" + string(text)
}

// Isolate returns the settings that keep a demo apart from the deployment that
// c describes: embedded engines in dir, listeners on loopback, and no peers.
// Ports stay as they are, so that other commands find the demo.
func Isolate(c *config.Config, dir string) []string {
	flows := append(slices.Clone(c.Collect.FlowListen), ":2055")[0]
	return append(Redirect(c),
		"data_dir="+dir, "kafka.replicas=0",
		"registry.addresses=[]", "overlay.peers=[]", "overlay.listen=", "relay.export=[]", "relay.import=[]", "relay.stores=[]",
		"collect.allow=[]", "collect.forward=[]", "collect.bgp_listen=", "enrich.rpki.servers=[]", "worker.output_only=false",
		"detect.webhooks=[]", "detect.command=[]", "detect.alerts=[]", "detect.mitigation.mode=suggest", "detect.mitigation.peers=[]",
		setting("collect.flow_listen", []string{loopback(flows)}),
		"collect.bmp_listen="+loopback(cmp.Or(c.Collect.BMPListen, ":10179")),
	)
}

// Redirect returns the settings that lead from c's servers to the embedded ones.
func Redirect(c *config.Config) (sets []string) {
	// Users see these in commands to copy, so only the keys that c sets are cleared.
	unset := func(section string, values map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if values[key] != "" {
				sets = append(sets, section+"."+key+"=")
			}
		}
	}
	withoutTLS := func(section string, t config.TLS) {
		if t.Enabled {
			sets = append(sets, section+".enabled=false")
		}
		unset(section, map[string]string{"ca_file": t.CAFile, "cert_file": t.CertFile, "key_file": t.KeyFile, "server_name": t.ServerName})
	}
	if !c.Kafka.Embedded() {
		sets = append(sets, "kafka.brokers=[]")
		withoutTLS("kafka.tls", c.Kafka.TLS)
		s := &c.Kafka.SASL
		unset("kafka.sasl", map[string]string{
			"mechanism": s.Mechanism, "username": s.Username, "password": string(s.Password),
			"token_url": s.TokenURL, "token_ca_file": s.TokenCAFile, "token_file": s.TokenFile, "scopes": strings.Join(s.Scopes, ","),
		})
	}
	if !c.ClickHouse.Embedded() {
		sets = append(sets, "clickhouse.addresses=[]", "clickhouse.username=default")
		withoutTLS("clickhouse.tls", c.ClickHouse.TLS)
		unset("clickhouse", map[string]string{"cluster": c.ClickHouse.Cluster, "password": string(c.ClickHouse.Password)})
	}
	return sets
}

func loopback(address string) string {
	_, port, _ := net.SplitHostPort(address) // the config has checked it
	return net.JoinHostPort("127.0.0.1", port)
}

// Settings describes the network as its operator would. It writes the GeoIP
// file that they name into dir.
func (n *Network) Settings(dir string) ([]string, error) {
	var exporters, networks, vrfs []object
	for _, r := range n.exporters() {
		var interfaces []object
		for _, l := range r.Links {
			interfaces = append(interfaces, object{
				"index": l.Index, "name": l.Name, "description": l.Description(), "speed": l.Speed,
				"boundary": l.boundary(), "connectivity": l.Connectivity, "provider": l.Provider,
			})
		}
		exporters = append(exporters, object{
			"subnet": r.Addr, "name": r.Name, "group": "europe", "role": r.described().Role, "region": r.Region, "tenant": "example",
			"interfaces": interfaces,
		})
	}
	for _, c := range n.attached() {
		d := n.network(&c)
		network := object{"prefix": c.Prefix, "name": d.Name, "role": d.Role, "site": d.Site, "tenant": d.Tenant, "asn": c.AS}
		if rd := c.Links[0].rd(); rd != 0 {
			network["vrf"] = rd.String()
		}
		networks = append(networks, network)
	}
	for _, vpn := range n.VPNs {
		l := vpn[0].Links[0]
		vrfs = append(vrfs, object{"id": l.VRF, "rd": l.rd().String()})
	}
	counted, err := n.counterSettings()
	if err != nil {
		return nil, err
	}
	signed, err := n.rpkiSettings(dir)
	if err != nil {
		return nil, err
	}
	places := filepath.Join(dir, "places.mmdb")
	return append(slices.Concat(counted, signed),
		setting("enrich.exporters", exporters),
		setting("enrich.networks.prefixes", networks),
		setting("rib.vrfs", vrfs),
		setting("enrich.geoip.files", []string{places}),
	), n.writePlaces(places)
}

func (n *Network) writePlaces(path string) error {
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "GeoLite2-City", IncludeReservedNetworks: true, DisableIPv4Aliasing: true})
	if err != nil {
		return err
	}
	for _, r := range slices.Concat(n.Remotes, n.attached()) {
		addr := r.Prefix.Addr()
		err := tree.Insert(&net.IPNet{IP: addr.AsSlice(), Mask: net.CIDRMask(r.Prefix.Bits(), addr.BitLen())}, mmdbtype.Map{
			"country": mmdbtype.Map{"iso_code": mmdbtype.String(r.Country)},
			"city":    mmdbtype.Map{"names": mmdbtype.Map{"en": mmdbtype.String(r.City)}},
		})
		if err != nil {
			return err
		}
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = tree.WriteTo(file)
	return errors.Join(err, file.Close())
}
