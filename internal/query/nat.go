package query

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/nat"
	"github.com/weirflow/weir/schemas"
)

// NATQuestion asks who held a translated port.
type NATQuestion struct {
	Address netip.AddrPort
	At      time.Time
	Proto   uint8 // 0 is any
}

// The outcomes of a NATQuestion.
const (
	NATHeld     = "held"
	NATProbable = "probable"
	NATSeveral  = "several"
	NATNone     = "none"
	NATUnknown  = "unknown"
)

// NAT says who held a port. Its From and To are both the time that was asked about.
type NAT struct {
	Answer
	Outcome string   `json:"outcome" enum:"held,probable,several,none,unknown" doc:"probable means that an event of the one holder is missing."`
	Summary string   `json:"summary" doc:"The outcome in a sentence."`
	Holders []Holder `json:"holders"`
}

// Holder is a subscriber's lease of some ports.
type Holder struct {
	Subscriber string    `json:"subscriber" doc:"The inside address. For NAT64 and DS-Lite it is an IPv6 address."`
	Exporter   string    `json:"exporter"`
	PortStart  uint16    `json:"port_start"`
	PortEnd    uint16    `json:"port_end"`
	From       time.Time `json:"from,omitzero" doc:"Absent if the allocation is missing."`
	To         time.Time `json:"to,omitzero" doc:"Excluded, and absent while the lease is open. If the release is missing, it is the latest that it can have been."`
	VRF        string    `json:"vrf" doc:"The name or number of the subscriber's VRF. Empty for the global table."`
	Proto      uint8     `json:"proto" doc:"0 is every protocol."`
	Kind       string    `json:"kind" enum:"session,binding,port_block,address"`
	Site       string    `json:"site"`
	Certain    bool      `json:"certain" doc:"False if the allocation or the release is missing."`
}

// natEventsRead is the most events of one kind that are read on each side of the time.
const natEventsRead = 5000

// natClockTolerance is how far an event's date may be from its arrival without a note.
const natClockTolerance = 5 * time.Minute

// NAT answers with the subscriber who held a port at a time.
func (e *Engine) NAT(ctx context.Context, q NATQuestion, now time.Time) (*NAT, error) {
	j := &natJob{job: e.begin(Period{}, now), q: q}
	j.From, j.To, j.Tables = q.At, q.At, []string{schemas.TableNATEvents}
	answer := &NAT{}
	var err error
	answer.Outcome, answer.Summary, err = j.resolve(ctx, now)
	answer.Answer, answer.Holders = j.Answer, j.holders
	return answer, err
}

type natJob struct {
	*job
	q       NATQuestion
	kept    string // selects the rows that the TTL has not yet reached
	address string // the parameters
	at      string
	events  []nat.Event
	crowded bool // there were more than natEventsRead
	holders []Holder
}

func natTime(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.999") + " UTC" }

func (j *natJob) resolve(ctx context.Context, now time.Time) (outcome, summary string, err error) {
	subject := fmt.Sprintf("%s at %s", j.q.Address, natTime(j.q.At))
	unknown := func(why string) (string, string, error) {
		return NATUnknown, fmt.Sprintf("Weir cannot know who held %s: %s.", subject, why), nil
	}
	oldest := j.Oldest(schemas.TableNATEvents, now)
	if horizon := nat.Horizon(oldest, now); j.q.At.Before(horizon) {
		return unknown("clickhouse.retention.nat_events keeps events only from " + natTime(horizon.Truncate(time.Second)))
	}
	j.kept = "time >= " + j.params.Add("String", unix(max(oldest.Unix(), 0)).Format(time.DateTime))
	j.address = j.params.Add("IPv6", netip.AddrFrom16(j.q.Address.Addr().As16()).String())
	j.at = j.params.Add("DateTime64(9, 'UTC')", j.q.At.UTC().Format("2006-01-02 15:04:05.000000000"))
	if err := j.readEvents(ctx); err != nil {
		return "", "", err
	}
	j.checkClocks()
	r := nat.Resolve(j.events, j.q.Address.Port(), j.q.Proto, schemas.At(j.q.At))
	if r.Handover {
		j.note("Another subscriber held the port within a second of that time. Check the time, and the clock that it came from.")
	}
	// A lone release does not show how far back its lease went.
	if !slices.ContainsFunc(r.Holders, func(l *nat.Lease) bool { return !l.NoStart }) {
		if why, err := j.whyUnknown(ctx, r); err != nil {
			return "", "", err
		} else if why != "" {
			return unknown(why)
		}
	}
	for _, l := range r.Holders {
		j.addHolder(l)
	}
	switch {
	case len(j.holders) > 1:
		return NATSeveral, fmt.Sprintf("%d subscribers may have held %s. Give the protocol if theirs differ.", len(j.holders), subject), nil
	case len(j.holders) == 0:
		if !r.Seen {
			j.note("No event names this port. A lease that began before Weir's first event, and has not ended, would not show.")
		}
		return NATNone, fmt.Sprintf("No subscriber held %s.", subject), nil
	case j.holders[0].Certain:
		return NATHeld, fmt.Sprintf("%s held %s.", j.holders[0].name(), subject), nil
	}
	return NATProbable, fmt.Sprintf("%s probably held %s.", j.holders[0].name(), subject), nil
}

// readEvents reads the events that may concern the port, and then the releases
// that name only the inside of one of those.
func (j *natJob) readEvents(ctx context.Context) error {
	port := j.number(int64(j.q.Address.Port()))
	ofPort := fmt.Sprintf("%s AND outside_addr = %s\n  AND (kind IN ('session', 'binding') AND port_start = %s\n"+
		"    OR kind IN ('port_block', 'address') AND port_start <= %[3]s AND (port_end >= %[3]s OR port_end = 0))", j.kept, j.address, port)
	if err := j.read(ctx, ofPort); err != nil || len(j.events) == 0 {
		return err
	}
	const inside = "site, exporter, inside_addr, if(kind >= 'port_block', port_start, inside_port)"
	var subscribers []string
	for _, e := range j.events {
		subscribers = append(subscribers, netip.AddrFrom16(e.InsideAddr.As16()).String())
	}
	slices.Sort(subscribers)
	return j.read(ctx, fmt.Sprintf("%s AND outside_addr = toIPv6('::') AND action = 'release' AND inside_addr IN %s\n  AND (%s) IN (SELECT %[3]s FROM nat_events WHERE %s)",
		j.kept, j.params.List("IPv6", slices.Compact(subscribers)), inside, ofPort))
}

func (j *natJob) read(ctx context.Context, where string) error {
	var row nat.Row
	before := map[schemas.NATKind]int{}
	return j.run(ctx, fmt.Sprintf("SELECT %s\nFROM nat_events\nWHERE %s\nORDER BY abs(dateDiff('millisecond', event_time, %s)) LIMIT %d BY kind, event_time <= %[3]s",
		nat.Selected, where, j.at, natEventsRead), func() {
		e := row.Event()
		if j.events = append(j.events, e); e.EventTime <= schemas.At(j.q.At) {
			before[e.Kind]++
			j.crowded = j.crowded || before[e.Kind] >= natEventsRead
		}
	}, row.Targets()...)
}

func (j *natJob) checkClocks() {
	for _, e := range j.events {
		if !e.Carried && e.Time.Sub(e.EventTime).Abs() > natClockTolerance {
			j.note("An event that %s dated %s arrived at %s. The answer goes by the translator's clock, so check that.",
				e.Exporter, natTime(e.EventTime.Time()), natTime(e.Time.Time()))
			return
		}
	}
}

// whyUnknown returns "" if finding no allocation means that there was none.
func (j *natJob) whyUnknown(ctx context.Context, r nat.Result) (string, error) {
	translators := fmt.Sprintf("SELECT site, exporter FROM nat_events WHERE %s AND outside_addr = %s LIMIT 10000", j.kept, j.address)
	reported := func(when string) string {
		return fmt.Sprintf("SELECT 1 FROM nat_events WHERE %s AND NOT carried AND event_time %s %s AND (site, exporter) IN (%s) LIMIT 1", j.kept, when, j.at, translators)
	}
	var counts []string
	// A block whose first event is a later release was open then, unknown to Weir. So may others have been.
	unseen := fmt.Sprintf("SELECT 1 FROM nat_events WHERE %s AND outside_addr = %s AND kind = 'port_block' GROUP BY port_start\n"+
		"    HAVING argMin(action, (event_time, action)) = 'release' AND min(event_time) > %s LIMIT 1", j.kept, j.address, j.at)
	for _, rows := range []string{translators, reported("<="), reported(">="), unseen} {
		counts = append(counts, "assumeNotNull((SELECT count() FROM ("+rows+")))")
	}
	var known, before, after, unseenBlocks uint64
	err := j.run(ctx, "SELECT "+strings.Join(counts, ",\n  "), func() {}, &known, &before, &after, &unseenBlocks)
	if before > 0 && after == 0 {
		j.note("No later event of the translator is stored. If it should have sent some, look at weir status.")
	}
	switch {
	case known == 0:
		return "no translator has reported that address", err
	case before == 0:
		return "that is before the first event that is kept from its translator", err
	case r.Unsized:
		return "its translator gives neither the end nor the size of its port blocks", err
	case unseenBlocks > 0 && !r.Seen:
		return "no event names the port, and that address then had blocks whose allocation Weir never got", err
	case j.crowded:
		return fmt.Sprintf("none of the %d events before that time holds the port, and older ones were not read", natEventsRead), err
	}
	return "", err
}

func (j *natJob) addHolder(l *nat.Lease) {
	h := Holder{
		Subscriber: l.InsideAddr.String(), Exporter: l.Exporter.String(), PortStart: l.PortStart, PortEnd: l.LastPort(),
		VRF: l.VRFName, Proto: l.Proto, Kind: l.Kind.String(), Site: l.Site, Certain: l.Certain(),
	}
	if l.VRF != 0 {
		h.VRF = cmp.Or(h.VRF, fmt.Sprint(l.VRF))
	}
	if l.NoStart {
		j.note("The allocation to %s is missing, so its lease may have begun after that time.", h.name())
	} else {
		h.From = l.From.Time()
	}
	if l.To == nat.Never {
		j.note("No release by %s has arrived.", h.name())
	} else if h.To = l.To.Time(); l.NoEnd {
		j.note("The release by %s is missing. Another subscriber had the port by %s, and it may have been free before.", h.name(), natTime(h.To))
	}
	j.holders = append(j.holders, h)
}

func (h Holder) name() string {
	if h.VRF == "" {
		return h.Subscriber
	}
	return h.Subscriber + " in VRF " + h.VRF
}

// Table returns the answer as rows.
func (n *NAT) Table() *Table {
	t := &Table{Columns: strings.Fields("subscriber exporter port_start port_end from to vrf proto kind site certain"), Notes: append([]string{n.Summary}, n.Notes...)}
	for _, h := range n.Holders {
		t.add(h.Subscriber, h.Exporter, h.PortStart, h.PortEnd, h.From, h.To, h.VRF, h.Proto, h.Kind, h.Site, h.Certain)
	}
	return t
}
