package batch

import "github.com/weirflow/weir/schemas"

// layers stores ip_bytes and frame_bytes as their differences from what the table
// would guess from the bytes as exported. Those are 0 on nearly every row, and so
// take no disk. The guesses are those of the table's aliases.
type layers struct {
	knowsType bool // the table is given flow_type
	ip, frame []int64
}

func (c *layers) add(flows []schemas.Flow) {
	ip, frame := extendColumn(&c.ip, len(flows)), extendColumn(&c.frame, len(flows))
	for i := range flows {
		if f := &flows[i]; f.FrameBytes == 0 { // unknown, so the guess stands
			ip[i], frame[i] = 0, 0
		} else {
			ipGuess, frameGuess := guessLayers(f.Type == schemas.SFlow5 && c.knowsType, f.Bytes, f.Packets)
			ip[i], frame[i] = int64(f.IPBytes-ipGuess), int64(f.FrameBytes-frameGuess)
		}
	}
}

func guessLayers(sflow bool, bytes, packets uint64) (ip, frame uint64) {
	const overhead = schemas.EthernetHeader + schemas.EthernetFCS
	if sflow {
		return bytes - min(bytes, overhead*packets), bytes
	}
	return bytes, max(bytes+overhead*packets, schemas.MinFrame*packets)
}

func (c *layers) appendTo(block []Column) []Column {
	return appendFixed(appendFixed(block, "ip_bytes_diff", "Int64", c.ip), "frame_bytes_diff", "Int64", c.frame)
}

func (c *layers) reset() { c.ip, c.frame = c.ip[:0], c.frame[:0] }
