package metadata

import (
	"net/netip"
	"slices"

	"github.com/weirflow/weir/ingest"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// DecoderConfig turns the settings into a flow decoder's. After a reload, give
// the new result's Exporters to the decoder's SetExporters.
func DecoderConfig(c *config.Config) ingest.DecoderConfig {
	var options []ingest.ExporterOptions
	for _, e := range c.Enrich.Exporters {
		fixed, _ := netip.ParseAddr(e.Identity)
		options = append(options, ingest.ExporterOptions{
			Site:             e.Site,
			Subnet:           e.Subnet.Prefix,
			Identity:         fixed.Unmap(),
			ReportedIdentity: e.Identity == "agent",
			VXLAN:            slices.Contains(e.Decapsulate, "vxlan"),
			GRE:              slices.Contains(e.Decapsulate, "gre"),
			IPInIP:           slices.Contains(e.Decapsulate, "ipip"),
			SRv6:             slices.Contains(e.Decapsulate, "srv6"),
			ReplyCounters:    e.ReplyCounters,
		})
	}
	for _, s := range c.Enrich.Sampling {
		options = append(options, ingest.ExporterOptions{
			Site: s.Site, Subnet: s.Subnet.Prefix, SamplingRate: s.Force, DefaultSamplingRate: s.Default,
		})
	}
	return ingest.DecoderConfig{Limits: c.Decode.Limits(), Exporters: options, Custom: c.Enrich.FieldColumns()}
}
