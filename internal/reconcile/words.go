package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// Finding is a cause that some of an exporter's ports share.
type Finding struct {
	Cause        Verdict
	What, Advice string
	Seconds      int64 // that were compared
	Sides        int
}

// Reason says in a sentence why a side has its verdict.
func (e *Exporter) Reason(s *Side) string {
	rate := fmt.Sprintf("The sampling rate is likely wrong, by a factor of %.3g.", max(s.Ratio(), 1/s.Ratio()))
	if s.FittingRate != 0 {
		rate = fmt.Sprintf("The sampling rate is likely wrong: its flows have %.0f, and %d would fit.", s.Rate, s.FittingRate)
	}
	return map[Verdict]string{
		TooLittle:           "It has too little traffic to compare.",
		Elsewhere:           "No flow names it, and its traffic fits within that of the bundles, members or subinterfaces that flows name.",
		Rejected:            "Classifiers reject enough of its exporter's flows to make up the shortfall.",
		WrongRate:           rate,
		MissingRate:         fmt.Sprintf("The exporter gives no sampling rate, and %d would fit.", s.FittingRate),
		DirectionNotSampled: "This direction is not sampled, and other ports' records do not make up for it.",
		PortNotSampled:      "The port is not sampled, and other ports' records do not make up for it.",
		DoubleSampling:      "Packets are likely sampled twice, in records that do not tell the two apart.",
		ExportLoss:          fmt.Sprintf("Export is being lost: %.0f%% of it never arrived, or could not be decoded.", 100*e.Loss),
		NotIP:               "The rest is likely traffic that is not IP, such as MPLS or layer 2, or of an address family that is not sampled.",
		NoFlows:             "It counts traffic, and its exporter sent no flows for that time.",
	}[s.Verdict]
}

const rateAdvice = "Check the sampler on the router. Give the right rate in enrich.sampling, and run `weir replay` for the flows that Kafka still has."

var advice = map[Verdict]string{
	WrongRate:           rateAdvice,
	MissingRate:         rateAdvice,
	DirectionNotSampled: "Sample ingress on every port, internal ones too.",
	PortNotSampled:      "Sample ingress on every port, internal ones too. A management port needs none.",
	DoubleSampling:      "Sample only ingress, with one sampler on each port, or have the router export the direction (IE 61). If it does so already, the rate is too high.",
	ExportLoss:          "Look for drops in the router's export queue, on the path, and in `weir status drops`.",
	NotIP:               "Sample IPv6 and MPLS on those ports too. If the router's flow cache overflows, sample less often.",
	NoFlows:             "Check that sampling is on, and that the router sends its templates.",
}

// Findings groups the sides that differ by their cause, the one with the most traffic first.
// It leaves out an unsampled port with under a thousandth of the exporter's traffic, as a management port has.
func (e *Exporter) Findings() (findings []Finding) {
	type member struct {
		name string
		*Side
	}
	var all []member
	var octets float64
	for _, p := range e.Ports {
		for d, direction := range Directions {
			all, octets = append(all, member{p.Name + " " + direction, &p.Sides[d]}), octets+p.Sides[d].Octets
		}
	}
	all = slices.DeleteFunc(all, func(m member) bool {
		return !m.Verdict.Differs() || m.Verdict == NoFlows && !e.Heard || m.Verdict == PortNotSampled && m.Octets < octets/1000
	})
	slices.SortStableFunc(all, func(a, b member) int { return cmp.Compare(b.Octets, a.Octets) })
	for len(all) > 0 {
		first := all[0]
		var names []string
		var sum Side
		all = slices.DeleteFunc(all, func(m member) bool {
			alike := m.Verdict == first.Verdict && m.FittingRate == first.FittingRate
			if alike {
				names, sum.Octets, sum.FlowBytes = append(names, m.name), sum.Octets+m.Octets, sum.FlowBytes+m.FlowBytes
			}
			return alike
		})
		where := strings.Join(names[:min(len(names), 3)], ", ")
		if len(names) > 3 {
			where += fmt.Sprintf(" and %d more", len(names)-3)
		}
		what := "It sends no flows, though its counters show traffic on " + where + "."
		if sum.Octets > 0 {
			what = fmt.Sprintf("Its flows are %s%% of the counters on %s. %s", humanize.FtoaWithDigits(100*sum.Ratio()+0.05, 1), where, e.Reason(first.Side))
		}
		findings = append(findings, Finding{first.Verdict, what, advice[first.Verdict], first.Seconds, len(names)})
	}
	return findings
}
