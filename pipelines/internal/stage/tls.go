package stage

import (
	"context"
	"crypto/tls"
	"sync/atomic"

	"github.com/weirflow/weir/pipelines/internal/filewatch"
	"github.com/weirflow/weir/pipelines/internal/retry"
)

// startCertificate gives the HTTP listener its certificate, and follows its renewals.
func startCertificate(_ context.Context, e *Env) (Runner, error) {
	c := &e.Config.HTTP
	if c.Listen == "" || c.CertFile == "" {
		return nil, nil
	}
	files := filewatch.New(c.CertFile, c.KeyFile)
	first, err := c.Certificate()
	if err != nil {
		return nil, err
	}
	var current atomic.Pointer[tls.Certificate]
	current.Store(first)
	e.tls = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil }}
	return RunFunc(func(ctx context.Context) error {
		for retry.Sleep(ctx, filewatch.Interval) {
			if !files.Changed() {
				continue
			}
			if renewed, err := c.Certificate(); err != nil {
				e.Log.Warn("cannot read the changed certificate, so the old one stays in use", "error", err)
			} else {
				current.Store(renewed)
				e.Log.Info("the HTTP listener has a new certificate", "expires", renewed.Leaf.NotAfter)
			}
		}
		return nil
	}), nil
}
