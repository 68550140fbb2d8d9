package relay

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/schemas"
)

// vetter tells a source's own records from those that claim to be another site's.
type vetter struct {
	topic string   // empty without TLS, which leaves no site proven
	sites []string // that the exporter may speak for

	datagram schemas.Datagram // reused, to spare allocations
	bmp      schemas.BMPRecord
}

// foreign says whose a record claims to be, if that is not the exporter's to say.
// The record is from parseChunk, so its last header is the true origin.
//
// It passes what names no site: a tick, an MRT table, and what no reader can parse.
func (v *vetter) foreign(record *kgo.Record) (claim string, found bool) {
	for _, h := range record.Headers[:len(record.Headers)-1] {
		if h.Key == OriginHeader {
			return fmt.Sprintf("the origin %.80q", h.Value), true
		}
	}
	var site string
	switch v.topic {
	case schemas.TopicFlows:
		if v.datagram.ParseRecord(record.Value) != nil || v.datagram.Site == "" && len(v.datagram.Payload) == 0 {
			return "", false
		}
		site = v.datagram.Site
	case schemas.TopicBMP:
		if v.bmp.ParseRecord(record.Value) != nil || v.bmp.Router == schemas.MRTRouter {
			return "", false
		}
		site = strings.TrimSuffix(v.bmp.Router.Site, schemas.ImportSuffix)
	case schemas.TopicMetadata:
		parts := bytes.SplitN(record.Key, []byte("/"), 3) // a device's key is kind/site/address
		if len(parts) < 3 {
			return "", false
		}
		site = string(parts[1])
	default:
		return "", false
	}
	if slices.Contains(v.sites, site) {
		return "", false
	}
	return fmt.Sprintf("the site %.64q", site), true
}
