package ingest

import "github.com/weirflow/weir/ingest/internal/bmp"

// MaxBMPMessage is the size of the longest BMP message that is accepted.
const MaxBMPMessage = bmp.MaxMessage

// SplitBMP returns the length of the BMP message that b starts with, or 0 if b
// does not hold all of it yet. After an error the stream cannot be framed any
// further, and its session has to end.
func SplitBMP(b []byte) (int, error) { return bmp.Split(b) }
