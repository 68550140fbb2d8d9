package status

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
)

// Health is what the console depends on and cannot reach.
type Health struct {
	Down []Problem `json:"down" doc:"Kafka, ClickHouse, both or neither."`
}

// DownError is a failure because a server does not answer.
type DownError struct{ Problem }

func (e *DownError) Error() string { return e.Subject + " is down. " + e.What + " " + e.Advice }

// Down describes a server that does not answer, with only the root of the error.
func Down(server string, addresses []string, err error, advice string) *DownError {
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		err = errors.New("timed out")
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return &DownError{Problem{server, fmt.Sprintf("It does not answer at %s (%v).", strings.Join(addresses, ", "), err), advice}}
}

// Unknown says why one of an overview's lists is empty or may lack rows.
type Unknown struct {
	List   string `json:"list" enum:"nodes,exporters,routers,partitions,drops,links"`
	Reason string `json:"reason"`
}

// MarkUnknown records why some lists cannot be trusted to be whole.
func (o *Overview) MarkUnknown(reason string, lists ...string) {
	for _, list := range lists {
		o.Unknown = append(o.Unknown, Unknown{list, reason})
	}
}

// WhyUnknown returns why a list may lack rows, or "".
func (o *Overview) WhyUnknown(list string) string {
	if i := slices.IndexFunc(o.Unknown, func(u Unknown) bool { return u.List == list }); i >= 0 {
		return o.Unknown[i].Reason
	}
	return ""
}

// Lead puts a problem before the others, which may be its effects.
func (o *Overview) Lead(p Problem) {
	o.Problems = append([]Problem{p}, slices.DeleteFunc(o.Problems, func(other Problem) bool { return other == p })...)
	o.Summary = Summarize(o.Problems)
}
