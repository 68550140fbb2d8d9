package rpki

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"time"
)

// Update says what one source holds from a time on. Times count in whole seconds.
type Update struct {
	Source  string // a cache's address, or a file's path
	Time    time.Time
	Expires time.Time // unless another update comes first

	// A snapshot has the whole set in Announced. Any other update changes the set that Base names.
	Snapshot             bool
	Base                 uint64
	Withdrawn, Announced Set
}

// Snapshot returns the update that gives a source a set, whatever it had.
func Snapshot(source string, set Set, at, expires time.Time) *Update {
	return &Update{Source: source, Time: at, Expires: expires, Snapshot: true, Announced: set}
}

// Change returns the update that leads from one set to another.
func Change(source string, old, set Set, at, expires time.Time) *Update {
	return &Update{Source: source, Time: at, Expires: expires, Base: old.digest(), Withdrawn: old.Without(set), Announced: set.Without(old)}
}

const (
	updateHeaderLen = 1 + 4 + 4 + 8 + 4 + 4 + 2
	vrpHeaderLen    = 1 + 1 + 1 + 4
	// MaxUpdateLen is the most bytes that an update takes.
	MaxUpdateLen = updateHeaderLen + 1<<16 + 2*MaxVRPs*(vrpHeaderLen+16)
)

// Append appends the update as it is stored. docs/reference/rpki.md has the layout.
func (u *Update) Append(b []byte) []byte {
	var kind byte
	if u.Snapshot {
		kind = 1
	}
	b = binary.BigEndian.AppendUint32(append(b, kind), second(u.Time))
	b = binary.BigEndian.AppendUint32(b, second(u.Expires))
	b = binary.BigEndian.AppendUint64(b, u.Base)
	b = binary.BigEndian.AppendUint32(b, uint32(len(u.Withdrawn)))
	b = binary.BigEndian.AppendUint32(b, uint32(len(u.Announced)))
	b = append(binary.BigEndian.AppendUint16(b, uint16(len(u.Source))), u.Source...)
	for _, set := range []Set{u.Withdrawn, u.Announced} {
		for _, v := range set {
			address := v.address()
			b = binary.BigEndian.AppendUint32(append(b, v.family, v.bits, v.MaxLength), v.AS)
			b = append(b, address[:(int(v.bits)+7)/8]...)
		}
	}
	return b
}

var errShort = errors.New("the update is cut off")

// ParseUpdate reads what Append wrote.
func ParseUpdate(b []byte) (u *Update, err error) {
	if len(b) < updateHeaderLen {
		return nil, errShort
	}
	word := func(at int) int64 { return int64(binary.BigEndian.Uint32(b[at:])) }
	u = &Update{Snapshot: b[0] == 1, Time: time.Unix(word(1), 0), Expires: time.Unix(word(5), 0), Base: binary.BigEndian.Uint64(b[9:])}
	withdrawn, announced, end := word(17), word(21), updateHeaderLen+int(binary.BigEndian.Uint16(b[25:]))
	if b[0] > 1 {
		return nil, fmt.Errorf("the update has the unknown kind %d", b[0])
	} else if end > len(b) {
		return nil, errShort
	}
	u.Source = string(b[updateHeaderLen:end])
	if u.Withdrawn, b, err = parseSet(b[end:], withdrawn); err != nil {
		return nil, err
	}
	if u.Announced, b, err = parseSet(b, announced); err == nil && len(b) > 0 {
		err = fmt.Errorf("%d bytes follow the update", len(b))
	}
	return u, err
}

func parseSet(b []byte, count int64) (set Set, rest []byte, err error) {
	if count > int64(len(b)/vrpHeaderLen) {
		return nil, nil, errShort
	}
	set = make(Set, count)
	for i := range set {
		if len(b) < vrpHeaderLen || len(b) < vrpHeaderLen+(int(b[1])+7)/8 {
			return nil, nil, errShort
		}
		var address [16]byte
		end := vrpHeaderLen + copy(address[:], b[vrpHeaderLen:][:(int(b[1])+7)/8])
		var addr netip.Addr
		switch b[0] {
		case 4:
			addr = netip.AddrFrom4([4]byte(address[:]))
		case 6:
			addr = netip.AddrFrom16(address)
		}
		if set[i], err = NewVRP(netip.PrefixFrom(addr, int(b[1])), int(b[2]), binary.BigEndian.Uint32(b[3:])); err != nil {
			return nil, nil, fmt.Errorf("VRP %d: %w", i+1, err)
		}
		if i > 0 && compare(set[i-1], set[i]) >= 0 {
			return nil, nil, fmt.Errorf("VRP %d is out of order", i+1)
		}
		b = b[end:]
	}
	return set, b, nil
}
