// Package statusreport gathers the state of a whole deployment. Each process
// writes its report to a Kafka topic, so a reader needs no list of processes.
//
// A record's key is the node and its value is the report as gzipped JSON. A
// process that stops cleanly writes a last record with no value.
package statusreport

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/weirflow/weir/internal/status"
)

// How a process publishes its report.
const (
	Version  = 1
	Interval = 3 * time.Second
	Path     = "/statusz"
)

const (
	reportLife    = 5 * Interval // how long a silent process still counts as running
	maxReportSize = 64 << 20
)

// Report is what a process says of itself.
type Report struct {
	status.Report
	Slot string `json:"slot,omitempty"` // its static identity in the workers' group
}

// Marshal returns the value of the report's record.
func (r *Report) Marshal() ([]byte, error) {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	err := errors.Join(json.NewEncoder(z).Encode(r), z.Close())
	return b.Bytes(), err
}

func unmarshal(value []byte) (*Report, error) {
	z, err := gzip.NewReader(bytes.NewReader(value))
	if err != nil {
		return nil, err
	}
	return readReport(z)
}

func readReport(from io.Reader) (*Report, error) {
	var r Report
	if err := json.NewDecoder(io.LimitReader(from, maxReportSize)).Decode(&r); err != nil {
		return nil, err
	}
	if r.Version != Version {
		return nil, fmt.Errorf("format version %d, and this release reads %d", r.Version, Version)
	}
	return &r, nil
}
