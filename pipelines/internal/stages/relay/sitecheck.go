package relay

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/weirflow/weir/schemas"
)

// siteChecker finds the records of an import that claim to come from another site than the exporter's.
type siteChecker struct {
	topic string   // empty without TLS, since no site can be verified then
	sites []string // those that the exporter's certificate names

	datagram schemas.Datagram // reused, to spare allocations
	bmp      schemas.BMPRecord
}

// foreign reports whether a record names a site or an origin that the exporter may not send,
// and describes that claim. The record comes from parseChunk, so its last header is the true
// origin.
//
// Records that name no site are accepted: ticks, MRT tables, and records that no reader can parse.
func (v *siteChecker) foreign(record *kgo.Record) (claim string, found bool) {
	for _, h := range record.Headers[:len(record.Headers)-1] {
		if h.Key == OriginHeader {
			return fmt.Sprintf("the origin %.80q", h.Value), true
		}
	}
	var site string
	switch v.topic {
	case schemas.TopicFlows:
		if v.datagram.ParseRecord(record.Value) != nil || v.datagram.IsTick() {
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
