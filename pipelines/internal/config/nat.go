package config

// StoresNAT reports whether NAT events are kept. They are useless without whole
// addresses, so a site that truncates addresses keeps them only if it asks to.
func (c *Config) StoresNAT() bool {
	return c.Enrich.Truncate == Truncate{IPv4: 32, IPv6: 128} || c.IsSet(retentionPrefix+"nat_events")
}
