package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/bounded"
	"github.com/weirflow/weir/internal/status"
	"github.com/weirflow/weir/overlay"
	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	expiryWarning   = 30 * 24 * time.Hour
	certificatePoll = 500 * time.Millisecond
	reloadSubject   = "reloading overlay.tls"
)

// tlsFiles is the content of the files that overlay.tls names.
type tlsFiles struct{ authorities, certificate, key string }

func readTLSFiles(t config.MeshTLS) (tlsFiles, error) {
	authorities, errCA := bounded.ReadFile(t.CAFile, bounded.Credential)
	certificate, errCert := bounded.ReadFile(t.CertFile, bounded.Credential)
	key, errKey := bounded.ReadFile(t.KeyFile, bounded.Credential)
	return tlsFiles{string(authorities), string(certificate), string(key)}, cmp.Or(errCA, errCert, errKey)
}

func (f tlsFiles) credentials() (*overlay.Credentials, error) {
	return overlay.NewCredentials([]byte(f.authorities), []byte(f.certificate), []byte(f.key))
}

func renewalStep(c *overlay.Credentials) string {
	return fmt.Sprintf("run `weir overlay certs --renew %s`, and copy its two files here; a running relay loads them", c.Name())
}

// checkExpiry returns an error if other nodes would refuse the certificate, or a warning if it
// expires soon.
func checkExpiry(c *overlay.Credentials, now time.Time) (warning string, err error) {
	if err := c.Check(now); err != nil {
		return "", fmt.Errorf("overlay.tls.cert_file: %w", err)
	}
	if end := c.Expires(); end.Sub(now) < expiryWarning {
		return fmt.Sprintf("the overlay certificate of %s, or its authority, expires at %s", c.Name(), end.UTC().Format(time.RFC3339)), nil
	}
	return "", nil
}

// certificate keeps a node's credentials in step with their files.
type certificate struct {
	*relay
	inUse  tlsFiles
	warned time.Time
}

// followCertificate reloads the files when they change, and warns of expiry, until ctx ends.
func (r *relay) followCertificate(ctx context.Context, inUse tlsFiles) {
	c := &certificate{relay: r, inUse: inUse}
	for before := inUse; ; {
		c.warn()
		if !retry.Sleep(ctx, certificatePoll) {
			return
		}
		files, err := readTLSFiles(r.env.Config.Overlay.TLS)
		if err == nil && files != before { // they may be half written
			before = files
			continue
		}
		if err == nil {
			err = c.reload(files)
		}
		if err != nil {
			r.fail(reloadSubject, fmt.Errorf("the previous files stay in use: %w", err))
		} else {
			r.recovered(reloadSubject)
		}
	}
}

// reload applies changed files. If the node's new certificate is unusable, it still applies
// the new authorities, so that a revocation is not delayed.
func (c *certificate) reload(files tlsFiles) error {
	if files == c.inUse {
		return nil
	}
	next, err := files.credentials()
	if err == nil && files.certificate != c.inUse.certificate {
		err = next.Check(time.Now())
	}
	if err == nil {
		err = c.use(files, next)
	}
	if mixed := (tlsFiles{files.authorities, c.inUse.certificate, c.inUse.key}); err != nil && mixed != c.inUse {
		if next, broken := mixed.credentials(); broken == nil {
			return errors.Join(err, c.use(mixed, next))
		}
	}
	return err
}

func (c *certificate) use(files tlsFiles, next *overlay.Credentials) error {
	if err := c.node.SetCredentials(next); err != nil {
		return err
	}
	c.inUse, c.warned = files, time.Time{}
	c.credentials.Store(next)
	c.env.Log.Info("reloaded the files of overlay.tls", "expires", next.Expires())
	return nil
}

// warn logs what the status shows about the certificate, once an hour.
func (c *certificate) warn() {
	if time.Since(c.warned) < time.Hour {
		return
	}
	c.warned = time.Now()
	var report status.Report
	c.reportCertificate(&report)
	for _, p := range report.Problems {
		c.env.Log.Warn(p.What, "advice", p.Advice)
	}
}

func (r *relay) reportCertificate(report *status.Report) {
	c := r.credentials.Load()
	if c == nil {
		return
	}
	warning, err := checkExpiry(c, time.Now())
	if err != nil {
		warning = "Other nodes refuse this one: " + err.Error()
	}
	if warning != "" {
		report.AddProblem("overlay certificate of "+c.Name(), strings.ToUpper(warning[:1])+warning[1:]+".", "Where ca.key is, "+renewalStep(c)+".")
	}
}

// expiry is when the certificate runs out, in Unix seconds. Without TLS, that is never.
func (r *relay) expiry() float64 {
	if c := r.credentials.Load(); c != nil {
		return float64(c.Expires().Unix())
	}
	return math.Inf(1)
}
