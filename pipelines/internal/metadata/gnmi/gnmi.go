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
	"maps"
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

// Poll reads an exporter's name and interfaces, by the first model that fits it.
func Poll(ctx context.Context, exporter netip.Addr, target config.GNMITarget, custom ...config.GNMIModel) (*device.Device, error) {
	t, err := readTree(ctx, exporter, target, custom, func(m *config.GNMIModel) (wanted paths) {
		for _, list := range m.Interfaces {
			wanted = append(append(wanted, list.Name, list.Description, list.Parent), list.Speed...)
		}
		return append(wanted, m.Hostname)
	})
	if err != nil {
		return nil, err
	}
	return t.device(), nil
}

// readTree reads the interfaces' indexes, and then the other paths, any of which a router may lack.
func readTree(ctx context.Context, exporter netip.Addr, target config.GNMITarget, custom []config.GNMIModel, others func(*config.GNMIModel) paths) (*tree, error) {
	conn, err := dial(exporter, target)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if target.Username != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "username", target.Username, "password", string(target.Password))
	}
	var misfits []string
	for _, m := range modelsFor(target, custom) {
		r := &subscriber{client: pb.NewGNMIClient(conn), origin: m.Origin, tree: newTree(&m)}
		err := r.readIndexes(ctx, &m)
		switch status.Code(err) {
		case codes.OK:
			return r.tree, r.readAll(ctx, others(&m))
		case codes.Unauthenticated, codes.Unavailable, codes.DeadlineExceeded, codes.Canceled: // no model would fare better
			return nil, err
		}
		misfits = append(misfits, fmt.Sprintf("as %s, %v", m.Name, err))
	}
	return nil, errors.New(strings.Join(misfits, "; "))
}

// readIndexes finds an encoding that the router takes. It fails unless some interface has an index.
func (r *subscriber) readIndexes(ctx context.Context, m *config.GNMIModel) (err error) {
	for _, r.encoding = range []pb.Encoding{pb.Encoding_PROTO, pb.Encoding_JSON_IETF, pb.Encoding_JSON} {
		if err = r.read(ctx, m.Interfaces[0].Index); !unsupported(err) {
			break
		}
	}
	for _, list := range m.Interfaces[1:] {
		if err == nil {
			err = r.readAll(ctx, paths{list.Index})
		}
	}
	if err == nil && !r.tree.hasIndex() {
		return errNoIndex
	}
	return err
}

// readAll asks for one path at a time, since a router refuses a whole request for one path that it lacks.
func (r *subscriber) readAll(ctx context.Context, wanted paths) error {
	for _, path := range wanted {
		if err := r.read(ctx, path); err != nil && !unsupported(err) {
			return err
		}
	}
	return nil
}

// readError keeps a failure's gRPC code, and leaves that out of its text.
type readError struct {
	path   config.GNMIPath
	status *status.Status
}

func (e readError) Error() string              { return fmt.Sprintf("reading %s: %s", e.path, e.status.Message()) }
func (e readError) GRPCStatus() *status.Status { return e.status }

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

type subscriber struct {
	client   pb.GNMIClient
	origin   string
	encoding pb.Encoding
	tree     *tree
}

// read adds what lies at a path to the tree. A list's key needs no asking, since it comes with every leaf.
func (r *subscriber) read(ctx context.Context, path config.GNMIPath) error {
	elems, err := path.Elems()
	if n := len(elems); err != nil || n == 0 || n > 1 && elems[n-2].Keys[elems[n-1].Name] != "" {
		return err
	}
	wanted := &pb.Path{}
	for _, elem := range elems {
		maps.DeleteFunc(elem.Keys, func(_, value string) bool { return value == "*" }) // a key that is left out matches all
		wanted.Elem = append(wanted.Elem, &pb.PathElem{Name: elem.Name, Key: elem.Keys})
	}
	if err := r.subscribe(ctx, wanted); err != nil {
		return readError{path, status.Convert(err)}
	}
	return nil
}

// subscribe makes a subscription of mode ONCE.
func (r *subscriber) subscribe(ctx context.Context, wanted *pb.Path) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.client.Subscribe(ctx)
	if err != nil {
		return err
	}
	err = stream.Send(&pb.SubscribeRequest{Request: &pb.SubscribeRequest_Subscribe{Subscribe: &pb.SubscriptionList{
		Prefix:       &pb.Path{Origin: r.origin},
		Mode:         pb.SubscriptionList_ONCE,
		Encoding:     r.encoding,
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
