package request

import (
	"net/netip"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/timeparse"
)

// NAT is the parameters of the question who held a port.
var NAT = []Parameter{
	{Name: "address", Doc: "The outside address and port, such as 203.0.113.7:40312.", Required: true},
	{Name: "at", Doc: "The time, " + timeparse.Help + ".", Default: "now"},
	{Name: "proto", Doc: "tcp, udp, icmp or a protocol's number. By default, any."},
}

// NAT reads the parameters in NAT.
func (r *Request) NAT() query.NATQuestion {
	text := r.Text("address")
	address, err := netip.ParseAddrPort(text)
	if err != nil || address.Addr().Unmap().IsUnspecified() {
		r.Fail("address", "%.60q is not an address and a port, such as 203.0.113.7:40312 or [2001:db8::7]:40312", text)
	}
	q := query.NATQuestion{Address: netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port())}
	// Unlike the end of a range, a time in the future is not taken for now: that could name the wrong person.
	q.At, err = timeparse.TimeIn(r.Text("at"), r.Now, r.zone)
	if r.Check("at", err); q.At.After(r.Now) {
		r.Fail("at", "%.40q is in the future; times are %s unless they name an offset", r.Text("at"), r.zone)
	}
	proto := strings.ToLower(r.Text("proto"))
	var named bool
	if q.Proto, named = map[string]uint8{"": 0, "icmp": 1, "tcp": 6, "udp": 17}[proto]; !named {
		number, err := strconv.ParseUint(proto, 10, 8)
		if q.Proto = uint8(number); err != nil {
			r.Fail("proto", "%.40q is not tcp, udp, icmp or a number up to 255", proto)
		}
	}
	return q
}
