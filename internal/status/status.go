// Package status holds what a running process says about itself, for
// `weir status` and the console.
package status

import (
	"net/netip"
	"time"
)

// Report is one process's state at one moment. Counts start with the process.
type Report struct {
	Version   int        `json:"version"`
	Node      string     `json:"node"`
	Role      string     `json:"role"`
	Site      string     `json:"site"`
	Time      time.Time  `json:"time"`
	Exporters []Exporter `json:"exporters,omitempty"`
	Routers   []Router   `json:"routers,omitempty"`
	Drops     []Drop     `json:"drops,omitempty"`
	Links     []Link     `json:"links,omitempty"`
	Problems  []Problem  `json:"problems,omitempty"`
	Exports   []string   `json:"exports,omitempty"` // the topics that its relay offers to other sites
}

// AddProblem reports something wrong.
func (r *Report) AddProblem(subject, what, advice string) {
	r.Problems = append(r.Problems, Problem{subject, what, advice})
}

// Exporter is a source of flows, as its worker sees it.
type Exporter struct {
	Site           string        `json:"site"`
	Addr           netip.Addr    `json:"address"`
	Name           string        `json:"name"`
	Protocol       string        `json:"protocol"`
	LastSeen       time.Time     `json:"last_seen"`
	Datagrams      uint64        `json:"datagrams"`
	Flows          uint64        `json:"flows"`
	Malformed      uint64        `json:"malformed"`                // datagrams
	Held           int           `json:"held"`                     // data sets that wait for a template now
	AwaitingRate   int           `json:"awaiting_rate,omitzero"`   // data sets that wait for a sampling rate now
	Implausible    uint64        `json:"implausible,omitzero"`     // records that were set aside
	DroppedSamples uint64        `json:"dropped_samples,omitzero"` // by an sFlow agent
	Templates      int           `json:"templates"`                // known now
	SamplingRate   uint32        `json:"sampling_rate"`            // of the latest flow
	SamplingSource string        `json:"sampling_source"`          // of the latest flow
	Missed         uint64        `json:"missed"`                   // sequence numbers that never arrived
	ClockSkew      time.Duration `json:"clock_skew_ns"`            // the exporter's clock less the collector's
	Imported       bool          `json:"imported,omitzero"`        // only weir import has brought it
	Router         netip.Addr    `json:"router,omitzero"`          // the BMP router that it is matched to
	Naming         Naming        `json:"naming,omitzero"`
}

// Router is a BMP session and the routes that came over it.
type Router struct {
	Site     string     `json:"site"`
	Addr     netip.Addr `json:"address"`
	Name     string     `json:"name"`
	State    string     `json:"state"` // "up", "incomplete" or "down"
	Since    time.Time  `json:"since"`
	LastSeen time.Time  `json:"last_seen"`
	Peers    int        `json:"peers"`
	Routes   int        `json:"routes"`
	Skipped  uint64     `json:"skipped"` // messages that could not be parsed
}

// Partition is a partition of the flow topic.
type Partition struct {
	Partition int32  `json:"partition"`
	Node      string `json:"node"` // its worker; empty if it has none
	Lag       int64  `json:"lag"`  // records in Kafka that are not yet in ClickHouse
}

// Drop counts what a stage gave up on, for one reason.
type Drop struct {
	Stage  string `json:"stage"`
	Reason string `json:"reason"`
	Count  uint64 `json:"count"`
	Advice string `json:"advice"`
}

// Link is a live overlay link between two nodes.
type Link struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// Problem is something wrong, in words, and what to do about it.
type Problem struct {
	Subject string `json:"subject"` // such as "exporter 192.0.2.1" or "partition 3"
	What    string `json:"what"`
	Advice  string `json:"advice"`
}

// Overview is the whole deployment: the newest report of each live process, merged.
type Overview struct {
	Nodes      []Node      `json:"nodes"`
	Exporters  []Exporter  `json:"exporters"`
	Routers    []Router    `json:"routers"`
	Partitions []Partition `json:"partitions"`
	Drops      []Drop      `json:"drops"`
	Links      []Link      `json:"links"`
	Problems   []Problem   `json:"problems"`
	Summary    []Problem   `json:"summary" doc:"The problems, with those that many exporters or routers share as one."`
	Unknown    []Unknown   `json:"unknown" doc:"The lists that are empty or short only because they could not be read."`
}

// Node is a process that has reported lately.
type Node struct {
	Name     string    `json:"name"`
	Role     string    `json:"role"`
	Site     string    `json:"site"`
	LastSeen time.Time `json:"last_seen"`
}
