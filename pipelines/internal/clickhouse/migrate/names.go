package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weirflow/weir/pipelines/internal/clickhouse"
)

// The tables of names have the Join engine, so that joinGet reads them as it
// would a dictionary, without the credentials that a dictionary's source needs.
// The engine is not replicated: each server has its own copy. A later row
// replaces an earlier one with the same key, so only differences are written.
const namesEngine = "ENGINE = Join(ANY, LEFT, %s) SETTINGS join_any_take_last_row = 1"

// createNames makes the tables of names on a server, and fills the fixed ones.
func createNames(ctx context.Context, s *clickhouse.Store, v *clickhouse.Server) error {
	create := func(table, columns, key string) string {
		return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s, name String) "+namesEngine, s.Qualified(table), columns, key)
	}
	fill := func(table, columns, pairs string) error {
		rows := namedRows(pairs)
		stored, err := clickhouse.Values[uint64](ctx, v, "SELECT count() FROM "+s.Qualified(table))
		if err != nil || stored[0] >= uint64(len(rows)) {
			return err
		}
		return v.Define(ctx, fmt.Sprintf("INSERT INTO %s SELECT * FROM values('%s, name String', %s)",
			s.Qualified(table), columns, strings.Join(rows, ", ")))
	}
	err := v.Define(ctx, create("as_names", "asn UInt32", "asn"),
		create("protocol_names", "proto UInt8", "proto"),
		create("port_names", "port UInt16", "port"))
	if err != nil {
		return err
	}
	return errors.Join(fill("protocol_names", "proto UInt8", protocols), fill("port_names", "port UInt16", ports), s.AddWellKnownASNames(ctx, v))
}

// Numbers are from IANA's registries of protocols and service names, plus ports
// that are common in traffic or in reflection attacks. Names are the usual ones.
const (
	protocols = `0=HOPOPT 1=ICMP 2=IGMP 4=IPIP 6=TCP 8=EGP 9=IGP 17=UDP 27=RDP 33=DCCP 41=IPv6 43=IPv6-Route
		44=IPv6-Frag 46=RSVP 47=GRE 50=ESP 51=AH 58=ICMPv6 59=IPv6-NoNxt 60=IPv6-Opts 88=EIGRP 89=OSPF 97=EtherIP
		103=PIM 108=IPComp 112=VRRP 113=PGM 115=L2TP 124=IS-IS 132=SCTP 135=Mobility 136=UDP-Lite 137=MPLS-in-IP
		139=HIP 143=Ethernet`

	ports = `7=echo 17=qotd 19=chargen 20=ftp-data 21=ftp 22=ssh 23=telnet 25=smtp 43=whois 49=tacacs 53=dns
		67=dhcp-server 68=dhcp-client 69=tftp 80=http 88=kerberos 110=pop3 111=rpcbind 119=nntp 123=ntp 135=msrpc
		137=netbios-ns 138=netbios-dgm 139=netbios-ssn 143=imap 161=snmp 162=snmp-trap 179=bgp 319=ptp-event
		320=ptp-general 323=rpki-rtr 389=ldap 427=slp 443=https 445=smb 465=submissions 500=ike 514=syslog 520=rip
		546=dhcpv6-client 547=dhcpv6-server 554=rtsp 587=submission 636=ldaps 646=ldp 830=netconf 853=dns-tls
		873=rsync 990=ftps 993=imaps 995=pop3s 1080=socks 1194=openvpn 1433=mssql 1434=mssql-browser 1521=oracle
		1701=l2tp 1723=pptp 1812=radius 1813=radius-acct 1883=mqtt 1900=ssdp 1935=rtmp 2049=nfs 2055=netflow
		2123=gtp-c 2152=gtp-u 3074=xbox 3128=squid 3306=mysql 3389=rdp 3478=stun 3702=ws-discovery 3784=bfd
		4500=ipsec-nat-t 4739=ipfix 4789=vxlan 5060=sip 5061=sips 5201=iperf3 5222=xmpp 5353=mdns 5432=postgresql
		5672=amqp 5683=coap 5900=vnc 6081=geneve 6343=sflow 6379=redis 6635=mpls-udp 6667=irc 6881=bittorrent
		8080=http-alt 8291=winbox 8443=https-alt 8883=mqtts 9092=kafka 9339=gnmi 11211=memcached 27015=steam
		27017=mongodb 51820=wireguard`
)

// namedRows writes number=name pairs as SQL tuples.
func namedRows(pairs string) (rows []string) {
	for pair := range strings.FieldsSeq(pairs) {
		number, name, _ := strings.Cut(pair, "=")
		rows = append(rows, fmt.Sprintf("(%s, '%s')", number, name))
	}
	return rows
}
