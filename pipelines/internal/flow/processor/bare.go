package processor

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/enrich"
	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata"
	"github.com/weirflow/weir/schemas"
)

// NewBare returns a Processor that enriches and counts nothing, for a second reader
// of a partition. It can be restored from a worker's checkpoint, and takes records
// with Skip and Bare only. It leaves out the flows that the enricher rejects, and has no rate limits.
func NewBare(live *config.Live, enricher *enrich.Enricher) *Processor {
	p := &Processor{Factory: &Factory{live: live}, settings: live.Current(), seen: positions{}, enricher: enricher}
	conf := metadata.DecoderConfig(p.settings)
	conf.OnNAT, conf.AwaitRates = func(*schemas.NATEvent) {}, true
	p.decoder = ingest.NewDecoder(conf)
	p.DivideMemory(1)
	return p
}

// Bare returns a record's datagram and its flows, with their start and end moved
// to the collector's clock. Both are valid until the next call.
func (p *Processor) Bare(r *kgo.Record) (*schemas.Datagram, []schemas.Flow) {
	d := &p.datagram
	if d.ParseRecord(r.Value) != nil || !p.seen.advance(d, p.maxSeen) {
		return d, nil
	}
	if now := p.live.Current(); now != p.settings {
		p.settings = now
		p.decoder.SetExporters(metadata.DecoderConfig(now).Exporters)
	}
	if cap(p.pending) > 64*chunk { // a template released much held data
		p.pending = nil
	}
	p.pending = p.enricher.Reject(p.decoder.Decode(p.pending[:0], d), func(*schemas.Flow) {})
	if behind := clockBehind(d); behind != 0 {
		for i := range p.pending {
			if f := &p.pending[i]; f.FlowEnd != f.Time && f.FlowStart != 0 { // a record with no times has the collector's
				f.FlowStart, f.FlowEnd = f.FlowStart.Add(behind), f.FlowEnd.Add(behind)
			}
		}
	}
	return d, p.pending
}

// clockBehind is by how much the export time of a NetFlow or IPFIX header lies before
// the receive time. Headers give whole seconds, so a right clock gives 0.
func clockBehind(d *schemas.Datagram) time.Duration {
	if len(d.Payload) < 12 {
		return 0
	}
	var exported uint32
	switch binary.BigEndian.Uint16(d.Payload) {
	case 5, 9:
		exported = binary.BigEndian.Uint32(d.Payload[8:])
	case 10:
		exported = binary.BigEndian.Uint32(d.Payload[4:])
	}
	behind := d.Time.Add(-d.Shift).Sub(schemas.Timestamp(int64(exported) * 1e9))
	if exported == 0 || behind > -time.Second/2 && behind < 2*time.Second {
		return 0
	}
	return behind - time.Second/2
}
