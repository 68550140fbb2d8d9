package relay

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
)

// Check is the relay's part of `weir config check`. It returns warnings, and an
// error for settings under which the relay would not start, or would be shut out.
func Check(c *config.Config) (warnings []string, err error) {
	settings, _, err := nodeConfig(c)
	if err == nil {
		err = checkSites(c, settings)
	}
	certificate := settings.Credentials
	if err != nil || certificate == nil {
		return nil, err
	}
	if settings.ID != certificate.Name() {
		return nil, fmt.Errorf("overlay.id: it is %s, and the certificate is for %s; remove overlay.id", settings.ID, certificate.Name())
	}
	warning, err := checkExpiry(certificate, time.Now())
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, renewalStep(certificate))
	}
	if other := otherSite(c, settings); other != "" {
		warnings = append(warnings, "Warning: "+other+".")
	}
	if warning != "" {
		warnings = append(warnings, "Warning: "+warning+"; "+renewalStep(certificate)+".")
	}
	return warnings, nil
}

// CheckSites refuses settings under which a relay would export as a site that its certificate
// does not name, or export to nobody. It accepts an expired certificate, since the process can
// still collect flows, which wait in Kafka for the renewal.
func CheckSites(c *config.Config) error {
	settings, _, err := nodeConfig(c)
	if err != nil {
		return err
	}
	return checkSites(c, settings)
}

// otherSite returns a warning if the relay's certificate names another site than its settings
// do. That is harmless for a relay that exports nothing.
func otherSite(c *config.Config, node overlay.Config) string {
	if c.Site == node.Site || c.Site == config.Default().Site {
		return ""
	}
	return fmt.Sprintf("site is %s, and other sites know this relay as %s, by its certificate", c.Site, node.Site)
}

func checkSites(c *config.Config, node overlay.Config) error {
	exports := len(c.Relay.Export) > 0
	if certificate := node.Credentials; certificate != nil && exports && !slices.Contains(certificate.Sites(), c.Site) {
		return fmt.Errorf("site: it is %s, and overlay.tls.cert_file is for the site %s; use this site's own certificate, or correct site. "+
			"If the node %s does belong to %[1]s, run `weir overlay certs --renew --site %[1]s %[3]s`",
			c.Site, strings.Join(certificate.Sites(), " and "), certificate.Name())
	}
	// Two Kafka clusters may share a site's name, so the list may name this site, but only if the
	// operator has set it.
	if to := c.Relay.ExportTo; exports && (len(to) == 0 || to[0] == node.Site && !c.IsSet("relay.export_to")) {
		return fmt.Errorf("relay.export_to: it names no site but this one (%s), so relay.export would reach nobody; list the sites that import from here", node.Site)
	}
	return nil
}
