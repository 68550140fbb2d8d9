// Package snmp asks routers for their names and interfaces over SNMP.
package snmp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/gosnmp/gosnmp"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
)

// Objects of SNMPv2-MIB (RFC 3418) and IF-MIB (RFC 2863).
const (
	interfacesGroup = ".1.3.6.1.2.1.2"

	sysName     = ".1.3.6.1.2.1.1.5"
	ifDescr     = ".1.3.6.1.2.1.2.2.1.2"
	ifSpeed     = ".1.3.6.1.2.1.2.2.1.5"
	ifName      = ".1.3.6.1.2.1.31.1.1.1.1"
	ifHighSpeed = ".1.3.6.1.2.1.31.1.1.1.15"
	ifAlias     = ".1.3.6.1.2.1.31.1.1.1.18"
)

var (
	authProtocols = map[string]gosnmp.SnmpV3AuthProtocol{
		"": gosnmp.NoAuth, "md5": gosnmp.MD5, "sha": gosnmp.SHA,
		"sha224": gosnmp.SHA224, "sha256": gosnmp.SHA256, "sha384": gosnmp.SHA384, "sha512": gosnmp.SHA512,
	}
	privacyProtocols = map[string]gosnmp.SnmpV3PrivProtocol{
		"": gosnmp.NoPriv, "des": gosnmp.DES, "aes": gosnmp.AES,
		"aes192": gosnmp.AES192, "aes256": gosnmp.AES256, "aes192c": gosnmp.AES192C, "aes256c": gosnmp.AES256C,
	}
)

var errNoInterface = errors.New("it answers, but lists no interface; its view must include IF-MIB")

// Poll reads an exporter's name and all its interfaces. The timeout is for one request.
func Poll(ctx context.Context, exporter netip.Addr, target config.SNMPTarget, timeout time.Duration) (*device.Device, error) {
	client, disconnect, err := connect(ctx, exporter, target, timeout)
	if err != nil {
		return nil, err
	}
	defer disconnect()

	found := &device.Device{Interfaces: map[uint32]device.Interface{}}
	if err := walk(client, sysName, func(_ uint32, v gosnmp.SnmpPDU) { found.Name = pduText(v) }); err != nil {
		return nil, err
	}
	// The older table's columns come first, so that the newer's replace them.
	for _, column := range []struct {
		oid string
		set func(*device.Interface, gosnmp.SnmpPDU)
	}{
		{ifDescr, func(i *device.Interface, v gosnmp.SnmpPDU) { i.Name = pduText(v) }},
		{ifSpeed, func(i *device.Interface, v gosnmp.SnmpPDU) {
			if bits := pduNumber(v); bits != ^uint32(0) { // the gauge's limit means "faster"
				i.Speed = bits / 1e6
			}
		}},
		{ifName, func(i *device.Interface, v gosnmp.SnmpPDU) { i.Name = cmp.Or(pduText(v), i.Name) }},
		{ifHighSpeed, func(i *device.Interface, v gosnmp.SnmpPDU) { i.Speed = cmp.Or(pduNumber(v), i.Speed) }},
		{ifAlias, func(i *device.Interface, v gosnmp.SnmpPDU) { i.Description = pduText(v) }},
	} {
		err := walk(client, column.oid, func(index uint32, v gosnmp.SnmpPDU) {
			i := found.Interfaces[index]
			column.set(&i, v)
			found.Interfaces[index] = i
		})
		if err != nil {
			return nil, err
		}
	}
	if len(found.Interfaces) == 0 {
		return nil, errNoInterface
	}
	return found, nil
}

func connect(ctx context.Context, exporter netip.Addr, t config.SNMPTarget, timeout time.Duration) (_ *gosnmp.GoSNMP, disconnect func(), _ error) {
	client := newClient(ctx, exporter, t, timeout)
	if err := client.Connect(); err != nil {
		return nil, nil, err
	}
	conn := client.Conn
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() }) // unblocks a read
	return client, func() {
		stop()
		_ = conn.Close()
	}, nil
}

func newClient(ctx context.Context, exporter netip.Addr, t config.SNMPTarget, timeout time.Duration) *gosnmp.GoSNMP {
	client := &gosnmp.GoSNMP{
		Context:   ctx,
		Target:    cmp.Or(t.Host, exporter.String()),
		Port:      cmp.Or(t.Port, 161),
		Version:   gosnmp.Version2c,
		Community: string(t.Community),
		Timeout:   timeout,
		Retries:   2,
	}
	if t.Username == "" {
		return client
	}
	client.Version, client.SecurityModel, client.ContextName = gosnmp.Version3, gosnmp.UserSecurityModel, t.Context
	client.SecurityParameters = &gosnmp.UsmSecurityParameters{
		UserName:                 t.Username,
		AuthenticationProtocol:   authProtocols[t.AuthProtocol],
		AuthenticationPassphrase: string(t.AuthPassword),
		PrivacyProtocol:          privacyProtocols[t.PrivacyProtocol],
		PrivacyPassphrase:        string(t.PrivacyPassword),
	}
	if t.PrivacyProtocol != "" {
		client.MsgFlags = gosnmp.AuthPriv
	} else if t.AuthProtocol != "" {
		client.MsgFlags = gosnmp.AuthNoPriv
	}
	return client
}

// walk visits a column whose rows have one number as their index. The
// library's own walk ends quietly at an error status, which would pass half a
// table off as the whole.
func walk(client *gosnmp.GoSNMP, column string, visit func(index uint32, v gosnmp.SnmpPDU)) error {
	return walkUpTo(client, column, device.MaxInterfaces, visit)
}

func walkUpTo(client *gosnmp.GoSNMP, column string, rows int, visit func(index uint32, v gosnmp.SnmpPDU)) error {
	seen := map[uint64]bool{}
	for oid, repetitions := column, uint32(25); ; {
		answer, err := client.GetBulk([]string{oid}, 0, repetitions)
		switch {
		case err != nil:
			return err
		case answer.Error == gosnmp.TooBig && repetitions > 1:
			repetitions /= 2
			continue
		case answer.Error != gosnmp.NoError || len(answer.Variables) == 0:
			return fmt.Errorf("it answers %v, with %d values, for %s", answer.Error, len(answer.Variables), oid)
		}
		for _, v := range answer.Variables {
			suffix, within := strings.CutPrefix(v.Name, column+".")
			if !within || v.Type == gosnmp.EndOfMibView {
				return nil
			}
			index, err := strconv.ParseUint(suffix, 10, 32)
			if err != nil || seen[index] {
				return fmt.Errorf("its table has a bad or repeated row at %s", v.Name)
			}
			if seen[index] = true; len(seen) > rows {
				return device.ErrTooManyInterfaces
			}
			visit(uint32(index), v)
			oid = v.Name
		}
	}
}

func pduText(v gosnmp.SnmpPDU) string {
	text, _ := v.Value.([]byte)
	return device.Clean(string(text))
}

func pduNumber(v gosnmp.SnmpPDU) uint32 { return uint32(gosnmp.ToBigInt(v.Value).Uint64()) }
