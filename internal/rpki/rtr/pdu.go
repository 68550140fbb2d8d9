package rtr

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"

	"github.com/weirflow/weir/internal/rpki"
)

// The types of PDU.
const (
	serialNotify  = 0
	serialQuery   = 1
	resetQuery    = 2
	cacheResponse = 3
	ipv4Prefix    = 4
	ipv6Prefix    = 6
	endOfData     = 7
	cacheReset    = 8
	routerKey     = 9
	errorReport   = 10
)

// The codes of an Error Report.
const (
	corruptData           = 0
	noDataAvailable       = 2
	unsupportedVersion    = 4
	unsupportedType       = 5
	unknownWithdrawal     = 6
	duplicateAnnouncement = 7
	unexpectedVersion     = 8
)

const (
	headerLen = 8
	maxPDULen = 1 << 16
)

// pdu is a whole message.
type pdu []byte

func newPDU(version, kind uint8, field uint16, body []byte) pdu {
	b := binary.BigEndian.AppendUint16([]byte{version, kind}, field)
	return append(binary.BigEndian.AppendUint32(b, uint32(headerLen+len(body))), body...)
}

func (p pdu) version() uint8     { return p[0] }
func (p pdu) kind() uint8        { return p[1] }
func (p pdu) field() uint16      { return binary.BigEndian.Uint16(p[2:]) } // the session, or an error's code
func (p pdu) word(at int) uint32 { return binary.BigEndian.Uint32(p[at:]) }

// protocolError is a breach of the protocol, which the cache is told of.
type protocolError struct {
	code uint16
	pdu  pdu
	text string
}

func (f *protocolError) Error() string { return "the cache broke the protocol: " + f.text }

func protocolErrorf(code uint16, p pdu, format string, args ...any) error {
	return &protocolError{code, p, fmt.Sprintf(format, args...)}
}

func (f *protocolError) report(version uint8) pdu {
	body := append(binary.BigEndian.AppendUint32(nil, uint32(len(f.pdu))), f.pdu...)
	return newPDU(version, errorReport, f.code, append(binary.BigEndian.AppendUint32(body, uint32(len(f.text))), f.text...))
}

// fixedLen is the length of each type that has only one.
var fixedLen = [...]int{serialNotify: 12, cacheResponse: 8, ipv4Prefix: 20, ipv6Prefix: 32, endOfData: 24, cacheReset: 8}

// readPDU reads into a buffer of maxPDULen, and checks the length for the type.
func readPDU(r io.Reader, buffer []byte) (pdu, error) {
	p := pdu(buffer[:headerLen])
	if _, err := io.ReadFull(r, p); err != nil {
		return nil, err
	}
	length, want := int64(p.word(4)), 0
	if p.kind() == endOfData && p.version() == 0 {
		want = 12
	} else if int(p.kind()) < len(fixedLen) {
		want = fixedLen[p.kind()]
	}
	if length < headerLen || length > maxPDULen || want != 0 && length != int64(want) {
		return nil, protocolErrorf(corruptData, p, "a PDU of type %d claims %d bytes; check that this port speaks plain RTR", p.kind(), length)
	}
	_, err := io.ReadFull(r, buffer[headerLen:length])
	return buffer[:length], err
}

// vrp reads a Prefix PDU.
func (p pdu) vrp() (v rpki.VRP, announce bool, err error) {
	addr, _ := netip.AddrFromSlice(p[12 : len(p)-4])
	if v, err = rpki.NewVRP(netip.PrefixFrom(addr, int(p[9])).Masked(), int(p[10]), p.word(len(p)-4)); err != nil {
		return v, false, protocolErrorf(corruptData, p, "a VRP is wrong: %v", err)
	}
	return v, p[8]&1 != 0, nil
}

// ErrVersion is the answer of a cache that does not speak the version asked for.
var ErrVersion = errors.New("the cache does not speak this version of RTR")

// reportedError reads an Error Report.
func (p pdu) reportedError() error {
	switch p.field() {
	case unsupportedVersion, unexpectedVersion:
		return ErrVersion
	case noDataAvailable:
		return errors.New("the cache has no data yet")
	}
	var text []byte
	if len(p) >= 16 && int64(p.word(8)) <= int64(len(p)-16) {
		text = p[16+p.word(8):]
	}
	return fmt.Errorf("the cache reported error %d: %.200q", p.field(), text)
}
