package statusreport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"time"

	"github.com/weirflow/weir/pipelines/internal/config"
)

// askLocal returns nil if no Weir process answers at the settings' own listener.
func askLocal(ctx context.Context, c *config.Config) *Report {
	if c.HTTP.Listen == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.HTTP.URL()+Path, nil)
	if err != nil {
		return nil
	}
	request.Header.Set("Authorization", "Bearer "+c.MonitorToken())
	// The certificate is for the console's name, not for the listener's address, so it is compared whole.
	pinned := &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(s tls.ConnectionState) error {
		own, err := c.HTTP.Certificate()
		if err == nil && !bytes.Equal(own.Certificate[0], s.PeerCertificates[0].Raw) {
			return errors.New("the listener has another certificate")
		}
		return err
	}}
	response, err := (&http.Transport{DisableKeepAlives: true, TLSClientConfig: pinned}).RoundTrip(request) // no proxy, no redirect
	if err != nil {
		return nil
	}
	defer response.Body.Close()
	r, _ := readReport(response.Body)
	return r
}
