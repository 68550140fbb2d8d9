package config

import (
	"errors"
	"time"

	"github.com/weirflow/weir/ingest"
)

// Decode sets the flow decoders' limits. Each Kafka partition has a decoder.
type Decode struct {
	Memory       Size          `koanf:"memory" doc:"The memory for the decoders of all partitions together: templates, options, running totals and held data. Each partition of weir.flows gets an equal part, whichever worker reads it."`
	MaxExporters int           `koanf:"max_exporters" doc:"The most exporters in one partition. Datagrams from further ones are counted and skipped."`
	MaxTemplates int           `koanf:"max_templates" doc:"The most templates of one exporter. Past it, the least recently sent one is forgotten."`
	MaxOptions   int           `koanf:"max_options" doc:"The most samplers, VRFs and interfaces that are learned from one exporter's options records, and the most flows whose running totals are followed."`
	HeldBytes    Size          `koanf:"held_bytes" doc:"How much data may wait for its template or sampling rate in one partition, within half of that partition's part of decode.memory. Past it, the sender that holds the most loses its newest."`
	HoldTime     time.Duration `koanf:"hold_time" doc:"How long data waits for its template or sampling rate."`
}

func defaultDecode() Decode {
	l := ingest.DefaultDecoderLimits()
	return Decode{512 << 20, l.Exporters, l.Templates, l.Options, Size(l.HeldBytes), l.HoldTime}
}

// Limits returns the settings as a decoder takes them.
func (d *Decode) Limits() ingest.DecoderLimits {
	return ingest.DecoderLimits{
		Exporters: d.MaxExporters,
		Templates: d.MaxTemplates,
		Options:   d.MaxOptions,
		HeldBytes: int(d.HeldBytes),
		HoldTime:  d.HoldTime,
		Memory:    int(d.Memory),
	}
}

func (d *Decode) validate() error {
	return errors.Join(
		positive("decode.memory", d.Memory),
		positive("decode.max_exporters", d.MaxExporters),
		positive("decode.max_templates", d.MaxTemplates),
		positive("decode.max_options", d.MaxOptions),
		require(d.HeldBytes >= 64<<10 && d.HeldBytes <= 1<<30, "decode.held_bytes", "%v must be from 64 KiB to 1 GiB", d.HeldBytes),
		positive("decode.hold_time", d.HoldTime),
	)
}
