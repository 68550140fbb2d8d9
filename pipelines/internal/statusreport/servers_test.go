package statusreport

import (
	"net"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weirflow/weir/pipelines/internal/config"
)

func TestUnreachableIsNotAMissingFile(t *testing.T) {
	c := config.Default()
	c.DataDir = t.TempDir()
	_, noSecret := c.EngineSecret("192.0.2.1:1")
	_, noCertificate := config.TLS{CAFile: filepath.Join(c.DataDir, "absent.pem")}.Client()
	for _, err := range []error{noSecret, noCertificate} {
		if err == nil || Unreachable(err) {
			t.Errorf("%v counts as a server that is down", err)
		}
	}
	if refused := (&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}); !Unreachable(refused) {
		t.Errorf("%v does not count as a server that is down", refused)
	}
}
