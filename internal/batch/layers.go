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
	const overhead = schemas.EthernetHeader + schemas.EthernetFCS
	ip, frame := extendColumn(&c.ip, len(flows)), extendColumn(&c.frame, len(flows))
	for i := range flows {
		switch f := &flows[i]; {
		case f.FrameBytes == 0: // unknown, so the guess stands
			ip[i], frame[i] = 0, 0
		case f.Type == schemas.SFlow5 && c.knowsType:
			ip[i], frame[i] = int64(f.IPBytes-f.Bytes+min(f.Bytes, overhead*f.Packets)), int64(f.FrameBytes-f.Bytes)
		default:
			ip[i], frame[i] = int64(f.IPBytes-f.Bytes), int64(f.FrameBytes-max(f.Bytes+overhead*f.Packets, schemas.MinFrame*f.Packets))
		}
	}
}

func (c *layers) appendTo(block []Column) []Column {
	return appendFixed(appendFixed(block, "ip_bytes_diff", "Int64", c.ip), "frame_bytes_diff", "Int64", c.frame)
}

func (c *layers) reset() { c.ip, c.frame = c.ip[:0], c.frame[:0] }
