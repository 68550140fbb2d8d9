package gnmi

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weirflow/weir/pipelines/internal/config"
)

func dial(exporter netip.Addr, t config.GNMITarget) (*grpc.ClientConn, error) {
	security := insecure.NewCredentials()
	if !t.Insecure {
		conf, err := t.TLS.Client()
		if err != nil {
			return nil, fmt.Errorf("tls.%w", err)
		}
		conf = cmp.Or(conf, &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.TLS.ServerName})
		if len(t.Fingerprints) > 0 {
			pin(conf, t.Fingerprints)
		}
		security = credentials.NewTLS(conf)
	}
	port := uint16(9339)
	if slices.Contains([]string{"srlinux", "sros", "sros-global"}, t.Model) {
		port = 57400
	}
	address := net.JoinHostPort(cmp.Or(t.Host, exporter.String()), strconv.Itoa(int(cmp.Or(t.Port, port))))
	return grpc.NewClient("passthrough:///"+address, grpc.WithTransportCredentials(security), grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(64<<20)))
}

// pin replaces the checks of issuer, name and dates with one of the certificate
// itself. The handshake still proves that the router has that certificate's key.
func pin(conf *tls.Config, trusted []config.Fingerprint) {
	conf.InsecureSkipVerify = true
	conf.VerifyConnection = func(state tls.ConnectionState) error {
		if found := config.Fingerprint(sha256.Sum256(state.PeerCertificates[0].Raw)); !slices.Contains(trusted, found) {
			return fmt.Errorf("its certificate's fingerprint is %v, which is not among the target's fingerprints", found)
		}
		return nil
	}
}
