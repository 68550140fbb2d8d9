package state

import (
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/weirflow/weir/registry/internal/pb"
)

// Limits on requests. Each keeps a change well within one log record.
const (
	MaxText     = 253       // bytes in a name, an address and the like
	MaxDocument = 512 << 10 // bytes of pushed settings
	maxListed   = 1000      // entries in each list of the config
	minEpoch    = time.Second
	maxEpoch    = 24 * time.Hour
)

// checkText refuses long text, and control characters that a terminal or a log would act on.
func checkText(field, value string) error {
	if len(value) > MaxText {
		return invalid("the %s has %d bytes; the limit is %d", field, len(value), MaxText)
	}
	if strings.ContainsFunc(value, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return invalid("the %s %q holds a character that does not print", field, value)
	}
	return nil
}

// CheckRegistration refuses a registration that no state would accept.
func CheckRegistration(r *pb.Registration, l *Limits) error {
	if r.GetName() == "" {
		return invalid("a node needs a name")
	}
	for _, f := range [...][2]string{
		{"name", r.GetName()}, {"instance", r.GetInstance()}, {"group", r.GetGroup()}, {"host", r.GetHost()},
		{"address", r.GetAddress()}, {"site", r.GetSite()}, {"build", r.GetBuild()},
	} {
		if err := checkText(f[0], f[1]); err != nil {
			return err
		}
	}
	if !slices.Contains(l.Groups, r.GetGroup()) {
		return invalid("the group %q is not one of %q", r.GetGroup(), l.Groups)
	}
	return nil
}

// CheckSubscription refuses a subscription that no state would accept.
func CheckSubscription(sub *pb.Subscription) error { return checkText("error", sub.GetError()) }

// CheckPush refuses settings that are too large.
func CheckPush(document []byte, source *pb.Source) error {
	if len(document) > MaxDocument {
		return invalid("the settings have %d bytes; the limit is %d", len(document), MaxDocument)
	}
	return checkText("author", source.GetAuthor())
}

// CheckConfig refuses a config that cannot work.
func CheckConfig(c *pb.Config) error {
	if ms := c.GetEpochMillis(); ms < minEpoch.Milliseconds() || ms > maxEpoch.Milliseconds() {
		return invalid("an epoch of %d ms is not from %v to %v", ms, minEpoch, maxEpoch)
	}
	if max(len(c.GetBannedIds()), len(c.GetBannedNames()), len(c.GetDrainedNames())) > maxListed {
		return invalid("the limit is %d each of banned id ranges, banned names and drained names", maxListed)
	}
	for _, r := range c.GetBannedIds() {
		if r.GetFirst() > r.GetLast() {
			return invalid("the banned range %d-%d runs backwards", r.GetFirst(), r.GetLast())
		}
	}
	for _, name := range slices.Concat(c.GetBannedNames(), c.GetDrainedNames()) {
		if err := checkText("name", name); err != nil {
			return err
		}
	}
	return checkText("slot prefix", c.GetSlotPrefix())
}
