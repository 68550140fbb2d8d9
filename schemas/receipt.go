package schemas

// Receipt is what one datagram adds to its exporter's health. The counts are since that exporter's last Receipt.
type Receipt struct {
	Time     Timestamp
	Exporter ExporterID
	Type     FlowType
	Imported bool
	Held     bool // some of its data waits for a template or a rate

	Flows          uint64
	Missed         int64  // sequence numbers; a late datagram takes its own back
	DroppedSamples uint64 // by an sFlow agent
	Dropped        uint64 // datagrams, sets and records that the decoder gave up on

	// A rate limit fills these in, after the decoder.
	Resampled uint64 // those of Flows that it left out
	Threshold uint64 // the most bytes that it let one smaller flow stand for

	SamplingRate   uint32 // of the latest flow
	SamplingSource SamplingSource
}
