package overlay

import (
	"fmt"

	"github.com/klauspost/compress/zstd"

	"github.com/weirflow/weir/overlay/internal/codec"
	"github.com/weirflow/weir/overlay/internal/wire"
)

const minCompressed = 512 // bytes; smaller frames gain too little

// compressor compresses or expands the frames of one direction of a link.
type compressor struct {
	encoder *zstd.Encoder
	decoder *zstd.Decoder
	scratch []byte
}

// compress returns the shorter form of a frame, valid until the next call.
func (p *compressor) compress(frame []byte) []byte {
	if len(frame) < minCompressed {
		return frame
	}
	if p.encoder == nil {
		p.encoder = newEncoder(1)
	}
	p.scratch = p.encoder.EncodeAll(frame[wire.HeaderLen:], wire.Begin(p.scratch, wire.Type(frame[0])|wire.Compressed))
	if len(p.scratch) >= len(frame) {
		return frame
	}
	return wire.Finish(p.scratch)
}

// expand replaces a compressed frame with the original.
func (p *compressor) expand(packed *wire.Buffer) (*wire.Buffer, error) {
	defer packed.Free()
	if p.decoder == nil {
		p.decoder = newDecoder(1)
	}
	body, err := p.decoder.DecodeAll(packed.B[wire.HeaderLen:], p.scratch[:0])
	if err != nil {
		return nil, fmt.Errorf("%w: a compressed frame is damaged or oversized: %w", codec.ErrMalformed, err)
	}
	p.scratch = body
	frame := wire.NewBuffer(wire.HeaderLen + len(body))
	frame.B = wire.Finish(append(wire.Begin(frame.B, wire.Type(packed.B[0])&^wire.Compressed), body...))
	return frame, nil
}

// newEncoder makes an encoder that this many goroutines can use at once.
func newEncoder(users int) *zstd.Encoder {
	return must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(users), zstd.WithWindowSize(1<<20)))
}

func newDecoder(users int) *zstd.Decoder {
	return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(users), zstd.WithDecoderMaxMemory(wire.MaxBody)))
}

// must is for constructors that fail only on bad options.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
