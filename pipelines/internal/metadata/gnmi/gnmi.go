// Package gnmi asks routers for their names and interfaces over gNMI.
package gnmi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strings"

	pb "github.com/openconfig/gnmi/proto/gnmi"
	"google.golang.org/grpc/codes"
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

// readTree finds the first model by which the router gives indexes. It then reads that
// model's other paths, any of which a router may lack.
func readTree(ctx context.Context, exporter netip.Addr, target config.GNMITarget, custom []config.GNMIModel, others func(*config.GNMIModel) paths) (*tree, error) {
	conn, err := dial(exporter, target)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if target.Username != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "username", target.Username, "password", string(target.Password))
	}
	var failures []string
	for _, m := range modelsFor(target, custom) {
		r := &subscriber{client: pb.NewGNMIClient(conn), origin: m.Origin, tree: newTree(&m)}
		err := r.readIndexes(ctx, &m)
		switch status.Code(err) {
		case codes.OK:
			return r.tree, r.readAll(ctx, others(&m))
		case codes.Unauthenticated, codes.Unavailable, codes.DeadlineExceeded, codes.Canceled: // no model would fare better
			return nil, err
		}
		failures = append(failures, fmt.Sprintf("as %s, %v", m.Name, err))
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

// readIndexes reads the interfaces' indexes, and fails unless some interface has one.
func (r *subscriber) readIndexes(ctx context.Context, m *config.GNMIModel) error {
	if err := r.findEncoding(ctx, m.Interfaces[0].Index); err != nil {
		return err
	}
	for _, list := range m.Interfaces[1:] {
		if err := r.readAll(ctx, paths{list.Index}); err != nil {
			return err
		}
	}
	if !r.tree.hasIndex() {
		return errNoIndex
	}
	return nil
}

// findEncoding reads a path in each encoding, until the router accepts one. If it accepts
// none, a refusal of the path says more than one of the encoding, which is Unimplemented.
func (r *subscriber) findEncoding(ctx context.Context, path config.GNMIPath) (refusal error) {
	for _, r.encoding = range []pb.Encoding{pb.Encoding_PROTO, pb.Encoding_JSON_IETF, pb.Encoding_JSON} {
		err := r.read(ctx, path)
		if !unsupported(err) {
			return err
		}
		if refusal == nil || status.Code(err) != codes.Unimplemented {
			refusal = err
		}
	}
	return refusal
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

type subscriber struct {
	client   pb.GNMIClient
	origin   string
	encoding pb.Encoding
	tree     *tree
}

// read adds what lies at a path to the tree. It does not ask for a list's key, which comes with every leaf.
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
