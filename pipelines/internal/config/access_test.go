package config

import (
	"strings"
	"testing"
)

func TestGrantsThatWouldLeakAreRefused(t *testing.T) {
	acme := Grant{Name: "acme", Tokens: []Secret{"s3cret"}}
	for want, console := range map[string]Console{
		"console.tenants[0].filter: it is empty":        {Tenants: []Tenant{{Grant: acme}}},
		"did you mean dst_as":                           {Tenants: []Tenant{{Grant: acme, Filter: "dst_ass = 1"}}},
		"that console.password has too":                 {Password: "s3cret", Tenants: []Tenant{{Grant: acme, Filter: "dst_as = 1"}}},
		"that console.admins[0] has too":                {Admins: []Grant{acme}, Readers: []Grant{acme}},
		"console.readers[1].name":                       {Readers: []Grant{{Name: "a"}, {Name: "a"}}},
		`"ACME" is used twice`:                          {Tenants: []Tenant{{Grant: acme, Filter: "dst_as = 1"}, {Grant: Grant{Name: "ACME"}, Filter: "dst_as = 2"}}},
		"console.admins[0].tokens: has one that is emp": {Admins: []Grant{{Name: "a", Tokens: []Secret{""}}}},
		"only a proxy can name":                         {Admins: []Grant{{Name: "a", Users: []string{"ann"}}}},
		"needs console.proxy_groups_header":             {ProxyHeader: "X-User", Admins: []Grant{{Name: "a", Groups: []string{"noc"}}}},
	} {
		c := Default()
		c.Console = console
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMonitorTokenIsAnAdminsOnlyIfNoOtherWillDo(t *testing.T) {
	admins, readers := []Grant{{Tokens: []Secret{"admin"}}}, []Grant{{Tokens: []Secret{"reader"}}}
	for want, console := range map[string]Console{
		"":       {Admins: admins},
		"reader": {Admins: admins, Readers: readers},
		"admin":  {Admins: admins, Tenants: []Tenant{{Grant: readers[0]}}},
	} {
		if got := (&Config{Console: console}).MonitorToken(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
