package flow

import "github.com/weirflow/weir/schemas"

// lastReceipt is an exporter's totals as of its last receipt, and its problems since.
type lastReceipt struct {
	flows, droppedSamples, problems uint64
	missed                          int64
}

// reportReceipt says what has become of an exporter's data since its last datagram.
func (d *Decoder) reportReceipt(e *exporter, now schemas.Timestamp) {
	last, r := e.lastReceipt, &d.receipt
	e.lastReceipt = lastReceipt{flows: e.stats.Flows, droppedSamples: e.stats.DroppedSamples, missed: e.sequences.missed}
	*r = schemas.Receipt{
		Time: now, Exporter: e.id(), Type: e.stats.Type, Imported: e.imported, Held: e.via.heldBytes > 0,
		Flows: e.stats.Flows - last.flows, Missed: e.sequences.missed - last.missed,
		DroppedSamples: e.stats.DroppedSamples - last.droppedSamples, Dropped: last.problems,
		SamplingRate: e.stats.SamplingRate, SamplingSource: e.stats.SamplingSource,
	}
	d.config.OnReceipt(r)
}
