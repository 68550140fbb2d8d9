package attackview

import (
	"cmp"
	"net/netip"
	"reflect"
	"time"

	"github.com/weirflow/weir/internal/attack"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/internal/timeparse"
)

// maxText bounds what a request adds to the log.
const maxText = 500

var (
	limit    = request.Parameter{Name: "limit", Doc: "How many rows to list.", Default: "100", Max: 100_000}
	target   = request.Parameter{Name: "target", Doc: "An attack's id, a rule's id, an address or a prefix.", Required: true}
	reason   = request.Parameter{Name: "reason", Doc: "The reason, which is written to the log."}
	duration = request.Parameter{Name: "for", Doc: "How long the rule lasts once it drops nothing, such as 30m. By default, detect.mitigation.duration."}
)

// The parameters of each question. They are the commands' flags too.
var (
	ListParameters = []request.Parameter{
		{Name: "from", Doc: "Only the attacks that lasted past this time, " + timeparse.Help + "."},
		{Name: "to", Doc: "Only the attacks that started before this time."},
		{Name: "state", Doc: "Only the attacks that are active, or those that have ended.", Choices: []string{"active", "ended"}},
		{Name: "target", Doc: "Only the attacks whose target overlaps this address or prefix."},
		limit,
	}
	DetailParameters = []request.Parameter{{Name: "id", Doc: "The attack's id.", Required: true}}
	RulesParameters  = []request.Parameter{{Name: "all", Doc: "Add the rules that have ended.", Boolean: true}, limit}
	LimitParameters  = []request.Parameter{limit}

	// ChangeParameters has those of each verb.
	ChangeParameters = map[mitigation.Verb][]request.Parameter{
		mitigation.Unblock: {target, reason},
		mitigation.Approve: {target, reason, duration},
		mitigation.Block: {
			target, reason, duration,
			{Name: "method", Doc: "Use flowspec or blackhole. By default, detect.mitigation.method.", Choices: []string{"flowspec", "blackhole"}},
			{Name: "proto", Doc: "Drop only this protocol: tcp, udp, icmp, icmpv6, gre, esp or a number."},
			{Name: "src_port", Doc: "Drop only these source ports, separated by commas."},
			{Name: "dst_port", Doc: "Drop only these destination ports."},
			{Name: "tcp_flags", Doc: "Drop only packets with these flags, such as syn,!ack."},
			{Name: "fragments", Doc: "Drop only the fragments after the first.", Boolean: true},
			{Name: "min_size", Doc: "Drop only packets of this IP length or more.", Default: "0", Max: 65535},
			{Name: "remote", Doc: "Drop only traffic whose other end is in this prefix."},
			{Name: "outbound", Doc: "Drop traffic from the target, and not to it.", Boolean: true},
		},
	}
)

func readPrefix(r *request.Request, name string) (p netip.Prefix) {
	if r.Text(name) != "" {
		var err error
		p, err = textparse.Prefix(r.Text(name))
		r.Check(name, err)
	}
	return p
}

// ReadLimit reads the parameter limit.
func ReadLimit(r *request.Request) int { return int(r.Integer("limit", 1)) }

// ReadQuestion reads ListParameters.
func ReadQuestion(r *request.Request) Question {
	q := Question{State: attack.State(r.Text("state")), Target: readPrefix(r, "target"), Limit: ReadLimit(r)}
	if r.Text("from") != "" {
		q.From = r.Time("from")
	}
	if r.Text("to") != "" {
		q.To = r.Time("to")
	}
	if !q.To.IsZero() && q.From.After(q.To) {
		r.Fail("from", "the range must start before it ends")
	}
	return q
}

// ReadChange reads a verb's ChangeParameters. The caller sets By.
func ReadChange(r *request.Request, verb mitigation.Verb) mitigation.Request {
	q := mitigation.Request{Verb: verb, Subject: r.Text("target"), Reason: r.Text("reason")}
	for _, name := range []string{"target", "reason"} {
		if len(r.Text(name)) > maxText {
			r.Fail(name, "it may have at most %d bytes", maxText)
		}
	}
	// 192.0.2.7/24 is more likely a typo than a request to block 256 addresses.
	if p, err := netip.ParsePrefix(q.Subject); err == nil && p != p.Masked() && verb == mitigation.Block {
		r.Fail("target", "%v has host bits set; write %v or %v", p, p.Addr(), p.Masked())
	}
	if verb != mitigation.Unblock && r.Text("for") != "" {
		d, err := timeparse.Duration(r.Text("for"))
		if r.Check("for", err); d < time.Second {
			r.Fail("for", "it must be at least 1s")
		}
		q.Seconds = int64(d / time.Second)
	}
	if verb == mitigation.Block {
		q.Method, q.Outbound, q.Match = mitigation.Method(r.Text("method")), r.Boolean("outbound"), readMatch(r)
	}
	return q
}

func readMatch(r *request.Request) *mitigation.Match {
	m := &mitigation.Match{Source: readPrefix(r, "remote"), Fragments: r.Boolean("fragments"), MinSize: uint16(r.Integer("min_size", 0))}
	var err error
	m.Proto, err = mitigation.ParseProto(r.Text("proto"))
	r.Check("proto", err)
	m.SrcPorts, err = mitigation.ParsePorts(r.Text("src_port"))
	r.Check("src_port", err)
	m.DstPorts, err = mitigation.ParsePorts(r.Text("dst_port"))
	r.Check("dst_port", err)
	m.FlagsSet, m.FlagsClear, err = mitigation.ParseFlags(r.Text("tcp_flags"))
	r.Check("tcp_flags", err)
	if m.FlagsSet|m.FlagsClear != 0 {
		m.Proto = cmp.Or(m.Proto, mitigation.TCP)
	}
	if r.Check("proto", m.Check()); reflect.ValueOf(*m).IsZero() {
		return nil
	}
	return m
}
