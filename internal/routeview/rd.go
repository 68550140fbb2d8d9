package routeview

import (
	"encoding/binary"
	"fmt"
	"math"
	"net/netip"
	"strconv"
	"strings"

	"github.com/weirflow/weir/internal/textparse"
	"github.com/weirflow/weir/schemas"
)

// ParseRD reads a route distinguisher: 65000:1, 4200000000:1 or 192.0.2.1:1.
// A small AS number gives type 0, though type 2 is written alike.
func ParseRD(text string) (schemas.RD, error) {
	text = strings.TrimSpace(text)
	if raw, err := strconv.ParseUint(text, 0, 64); err == nil && (raw == 0 || strings.HasPrefix(text, "0x")) {
		return schemas.RD(raw), nil
	}
	owner, assigned, _ := strings.Cut(text, ":")
	number, numberErr := strconv.ParseUint(assigned, 10, 32)
	addr, addrErr := netip.ParseAddr(owner)
	as, asErr := textparse.ASN(owner)
	switch {
	case numberErr != nil || owner == "":
	case addrErr == nil && number <= math.MaxUint16:
		return schemas.RD(1<<48 | uint64(binary.BigEndian.Uint32(addr.AsSlice()))<<16 | number), nil
	case asErr == nil && as <= math.MaxUint16:
		return schemas.RD(uint64(as)<<32 | number), nil
	case asErr == nil && number <= math.MaxUint16:
		return schemas.RD(2<<48 | uint64(as)<<16 | number), nil
	}
	return 0, fmt.Errorf("%q is not a route distinguisher, such as 65000:1 or 192.0.2.1:1", text)
}
