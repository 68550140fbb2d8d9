package detect

import (
	"net/netip"

	"github.com/gaissmai/bart"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/retry"
	"github.com/weirflow/weir/pipelines/internal/stage"
)

// senders checks datagrams against the detector's own collect.allow, since a collector
// in another process or site may let anyone in.
type senders struct {
	allowed *bart.Lite // nil while Weir announces nothing
	refuse  func(netip.Addr)
}

func newSenders(env *stage.Env) *senders {
	if env.Config.Detect.Mitigation.Mode == config.ModeSuggest {
		return &senders{}
	}
	refused, logLimit := env.Dropped("detect", "sender_not_allowed",
		"The sender is not in the detector's collect.allow, so its attacks are marked late and get no rule. The log names it; add it if it is yours."), retry.Occasionally()
	s := &senders{allowed: new(bart.Lite), refuse: func(addr netip.Addr) {
		refused.Add(1)
		logLimit.Do(func() {
			env.Log.Warn("a sender is not in the detector's collect.allow, so its flows trigger no mitigation", "sender", addr)
		})
	}}
	for _, subnet := range env.Config.Collect.Allow {
		s.allowed.Insert(subnet.Prefix)
	}
	return s
}

// trusts reports whether a sender's flows may lead to a rule, and counts those that may not.
func (s *senders) trusts(addr netip.Addr) bool {
	if s.allowed == nil || s.allowed.Contains(addr) {
		return true
	}
	s.refuse(addr)
	return false
}
