package ingest

import (
	"github.com/weirflow/weir/ingest/internal/bgpmsg"
	"github.com/weirflow/weir/ingest/internal/bmp"
	"github.com/weirflow/weir/schemas"
)

// MaxBMPMessage is the size of the longest BMP message that is accepted.
const MaxBMPMessage = bmp.MaxMessage

// SplitBMP returns the length of the BMP message that b starts with, or 0 if b
// does not hold all of it yet. After an error the stream cannot be framed any
// further, and its session has to end.
func SplitBMP(b []byte) (int, error) { return bmp.Split(b) }

// AddPath says whether a router's prefixes carry path identifiers (RFC 7911).
type AddPath uint8

// The choices of AddPath.
const (
	// AddPathAuto follows the two OPENs of each Peer Up, and tries the opposite
	// encoding on a message that makes no sense otherwise.
	AddPathAuto AddPath = iota
	AddPathAlways
	AddPathNever
)

// BMPCounts counts the unusual messages that a BMPParser has read without error.
type BMPCounts struct {
	Retried     uint64 // messages that parsed only with the opposite ADD-PATH encoding
	Unsupported uint64 // messages with routes of a family that Weir does not read
}

// BMPParser turns the messages of one BMP session into route updates. It does
// no I/O, and is not safe for concurrent use.
type BMPParser struct{ session bmp.Parser }

// NewBMPParser returns a parser for a new session.
func NewBMPParser(addPath AddPath) *BMPParser {
	p := &BMPParser{bmp.Parser{Forced: addPath != AddPathAuto}}
	if addPath == AddPathAlways {
		p.session.PathIDs = bgpmsg.AllFamilies
	}
	return p
}

// Parse reads one whole message, received at t, and emits its updates. An
// update and its lists are valid only during the call; its Attributes may be
// kept. After an error nothing has been emitted, and the session can go on.
func (p *BMPParser) Parse(t schemas.Timestamp, message []byte, emit func(*schemas.RouteUpdate)) error {
	return p.session.Parse(t, message, emit)
}

// Fault returns what was wrong with the last message's attributes, if that made
// Parse emit its routes as withdrawals (RFC 7606). Otherwise it returns nil.
func (p *BMPParser) Fault() error { return p.session.Fault }

// Name returns the router's sysName, or "" if it has sent none.
func (p *BMPParser) Name() string { return p.session.Name }

// OmitsLocalPref reports whether the router is known to leave the local preference out of eBGP routes.
func (p *BMPParser) OmitsLocalPref() bool { return p.session.AsSent }

// Counts returns this parser's counts. Snapshots do not hold them.
func (p *BMPParser) Counts() BMPCounts { return BMPCounts(p.session.Counts) }

// MarshalBinary returns a snapshot of the session: the router's name and what
// each Peer Up negotiated.
func (p *BMPParser) MarshalBinary() ([]byte, error) { return p.session.MarshalBinary() }

// UnmarshalBinary restores the session from a snapshot.
func (p *BMPParser) UnmarshalBinary(b []byte) error { return p.session.UnmarshalBinary(b) }
