// Package gnmi asks routers for their names and interfaces over gNMI.
package gnmi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	pb "github.com/openconfig/gnmi/proto/gnmi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weirflow/weir/pipelines/internal/config"
	"github.com/weirflow/weir/pipelines/internal/metadata/device"
)

// The OpenConfig leaves that are read.
const (
	hostnamePath       = "system/state/hostname"
	indexPath          = "interfaces/interface/state/ifindex"
	descriptionPath    = "interfaces/interface/state/description"
	portSpeedPath      = "interfaces/interface/ethernet/state/port-speed"
	lagSpeedPath       = "interfaces/interface/aggregation/state/lag-speed"
	subIndexPath       = "interfaces/interface/subinterfaces/subinterface/state/ifindex"
	subDescriptionPath = "interfaces/interface/subinterfaces/subinterface/state/description"
)

// Poll reads an exporter's name and interfaces from the OpenConfig models.
func Poll(ctx context.Context, exporter netip.Addr, target config.GNMITarget) (*device.Device, error) {
	tree, err := readPaths(ctx, exporter, target, indexPath, hostnamePath, descriptionPath, portSpeedPath, lagSpeedPath, subIndexPath, subDescriptionPath)
	if err != nil {
		return nil, err
	}
	return tree.device()
}

// readPaths needs indexPath first. A router may lack any of the others.
func readPaths(ctx context.Context, exporter netip.Addr, target config.GNMITarget, paths ...string) (*openconfig, error) {
	conn, err := dial(exporter, target)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if target.Username != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "username", target.Username, "password", string(target.Password))
	}
	reader := &subscriber{client: pb.NewGNMIClient(conn), encodings: []pb.Encoding{
		pb.Encoding_PROTO, pb.Encoding_JSON_IETF, pb.Encoding_JSON,
	}}
	// One path at a time, since a router refuses a whole request for one path that it lacks.
	for _, path := range paths {
		err := reader.read(ctx, path)
		for path == indexPath && unsupported(err) && len(reader.encodings) > 1 {
			reader.encodings = reader.encodings[1:]
			err = reader.read(ctx, path)
		}
		if err != nil && (path == indexPath || !unsupported(err)) {
			return nil, fmt.Errorf("reading /%s: %s", path, status.Convert(err).Message())
		}
	}
	return &reader.tree, nil
}

func unsupported(err error) bool {
	return slices.Contains([]codes.Code{codes.Unimplemented, codes.InvalidArgument, codes.NotFound}, status.Code(err))
}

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
	address := net.JoinHostPort(cmp.Or(t.Host, exporter.String()), strconv.Itoa(int(cmp.Or(t.Port, 9339))))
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

type subscriber struct {
	client    pb.GNMIClient
	encodings []pb.Encoding // those not yet refused
	tree      openconfig
}

// read makes a subscription of mode ONCE.
func (r *subscriber) read(ctx context.Context, path string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.client.Subscribe(ctx)
	if err != nil {
		return err
	}
	wanted := &pb.Path{}
	for name := range strings.SplitSeq(path, "/") {
		wanted.Elem = append(wanted.Elem, &pb.PathElem{Name: name})
	}
	err = stream.Send(&pb.SubscribeRequest{Request: &pb.SubscribeRequest_Subscribe{Subscribe: &pb.SubscriptionList{
		Prefix:       &pb.Path{Origin: "openconfig"},
		Mode:         pb.SubscriptionList_ONCE,
		Encoding:     r.encodings[0],
		Subscription: []*pb.Subscription{{Path: wanted}},
	}}})
	if err != nil && !errors.Is(err, io.EOF) { // at EOF, Recv has the cause
		return err
	}
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) || response.GetSyncResponse() {
			return nil
		}
		if err != nil {
			return err
		}
		if err := r.tree.add(response.GetUpdate()); err != nil {
			return err
		}
	}
}
