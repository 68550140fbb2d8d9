package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Detect sets what `weir detect` protects, and what it takes for an attack.
type Detect struct {
	Enabled   bool          `koanf:"enabled" doc:"Whether weir up runs the detector."`
	Networks  []Subnet      `koanf:"networks" doc:"The prefixes to protect. Empty means the networks with the role own or customer."`
	Host      Thresholds    `koanf:"host"`
	Prefix    Thresholds    `koanf:"prefix"`
	Rules     []DetectRule  `koanf:"rules" doc:"Other thresholds for some networks. Each threshold comes from the longest matching prefix that sets it."`
	QuietTime time.Duration `koanf:"quiet_time" doc:"An attack ends after this long below its threshold, or after the routers' export delay if that is longer."`
	CatchUp   time.Duration `koanf:"catch_up" doc:"How far back the detector looks for the attacks that it missed while it was not running."`
	Retention time.Duration `koanf:"retention" doc:"How long an attack's record is kept."`
	Group     string        `koanf:"group" doc:"The Kafka consumer group in which detectors choose the active one."`

	Webhooks   []Webhook  `koanf:"webhooks" doc:"Where attacks and alerts are posted."`
	Command    []string   `koanf:"command" doc:"A program and its arguments. It is run for each event, with no shell, and gets the record on standard input."`
	ConsoleURL string     `koanf:"console_url" doc:"The console's address as people reach it, for links in notifications."`
	Alerts     []Alert    `koanf:"alerts" doc:"Console queries to watch."`
	Mitigation Mitigation `koanf:"mitigation"`
}

// Thresholds are the rates above which a target is under attack.
type Thresholds struct {
	PPS     Rate             `koanf:"pps" doc:"Packets a second, such as 50000 or 50k. 0 takes the default, which a learned baseline can raise. Any other value applies from the start."`
	BPS     Rate             `koanf:"bps" doc:"Bits a second, such as 2G. 0 takes the default, as for pps."`
	Classes []ClassThreshold `koanf:"classes" doc:"Thresholds for classes of traffic."`
}

// ClassThreshold is the thresholds of one class of traffic.
type ClassThreshold struct {
	Class string `koanf:"class" doc:"The class of traffic: syn, tcp_flags, amplification, fragments, icmp, gre or udp."`
	PPS   Rate   `koanf:"pps" doc:"Packets a second. 0 takes the overall number if one is given, and otherwise the class's default."`
	BPS   Rate   `koanf:"bps" doc:"Bits a second. 0 works as for pps."`
}

// DetectRule overrides the thresholds within some networks.
type DetectRule struct {
	Networks []Subnet   `koanf:"networks" doc:"The addresses and prefixes that the rule applies to."`
	Ignore   bool       `koanf:"ignore" doc:"Look for no attacks there."`
	Host     Thresholds `koanf:"host"`
	Prefix   Thresholds `koanf:"prefix"`
}

// Rate is packets or bits a second, written like 50000, 50k or 2.5 Gbit/s.
type Rate uint64

var ratePattern = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?(?:e\+?[0-9]+)?) ?([kmgt]?)(?:pps|bps|bit/s|bit|b/s|p/s)?$`)

// UnmarshalText reads a rate.
func (r *Rate) UnmarshalText(text []byte) error {
	if parts := ratePattern.FindStringSubmatch(strings.ToLower(strings.ReplaceAll(string(text), "_", ""))); parts != nil {
		n, _ := strconv.ParseFloat(parts[1], 64)
		if n *= map[string]float64{"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}[parts[2]]; n < 1e18 {
			*r = Rate(math.Ceil(n))
			return nil
		}
	}
	return fmt.Errorf("%q is not a rate, such as 50000, 50k or 2.5G", text)
}

func defaultDetect() Detect {
	return Detect{
		Enabled:   true,
		QuietTime: time.Minute,
		CatchUp:   6 * time.Hour,
		Retention: 400 * 24 * time.Hour,
		Group:     "weir.detect",

		Mitigation: defaultMitigation(),
	}
}

func (d *Detect) validate() error {
	return errors.Join(
		subnetsGiven("detect.networks", d.Networks),
		d.Host.validate("detect.host"),
		d.Prefix.validate("detect.prefix"),
		each("detect.rules", d.Rules, (*DetectRule).validate),
		require(d.QuietTime >= 3*time.Second, "detect.quiet_time", "%v must be at least 3s", d.QuietTime),
		require(d.CatchUp >= 0, "detect.catch_up", "must not be negative"),
		require(d.Retention >= time.Hour, "detect.retention", "%v must be at least 1h", d.Retention),
		require(d.Group != "", "detect.group", "must not be empty"),
		d.validateNotifications(),
	)
}

func (r *DetectRule) validate(key string) error {
	return errors.Join(
		require(len(r.Networks) > 0, key+".networks", "name the networks that the rule is for"),
		subnetsGiven(key+".networks", r.Networks),
		r.Host.validate(key+".host"),
		r.Prefix.validate(key+".prefix"),
	)
}

func (t *Thresholds) validate(key string) error {
	return each(key+".classes", t.Classes, func(c *ClassThreshold, key string) error {
		return errors.Join(
			oneOf(key+".class", &c.Class, "syn", "tcp_flags", "amplification", "fragments", "icmp", "gre", "udp"),
			require(c.PPS > 0 || c.BPS > 0, key, "give pps or bps"),
		)
	})
}
