package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// oldestVersion is the oldest release of ClickHouse that Weir's SQL is tested on.
var oldestVersion = []uint64{25, 8}

// ErrTooOld marks a server that Weir refuses for its version.
var ErrTooOld = fmt.Errorf("Weir needs ClickHouse %d.%d or later; upgrade the server", oldestVersion[0], oldestVersion[1]) //nolint:staticcheck // a name

// Check fails if the server does not answer, or with ErrTooOld.
func (v *Server) Check(ctx context.Context) error {
	if err := v.SQL.Ping(ctx); err != nil {
		return err
	}
	hello, err := v.SQL.ServerVersion()
	if err == nil && slices.Compare([]uint64{hello.Version.Major, hello.Version.Minor}, oldestVersion) < 0 {
		return fmt.Errorf("the server at %s is version %d.%d, and %w", v.Addresses[0], hello.Version.Major, hello.Version.Minor, ErrTooOld)
	}
	return err
}

// identity is what answers at an address.
type identity struct {
	Server string `ch:"server"`
	Cloud  bool   `ch:"cloud"`
}

func (s *Store) identify(ctx context.Context, address string) (id identity, err error) {
	v, err := s.newServer(address)
	if err != nil {
		return id, err
	}
	defer v.close()
	if err := v.Check(ctx); err != nil {
		return id, err
	}
	// Servers cloned from one disk image share their UUID, and embedded engines have none.
	err = v.SQL.QueryRow(ctx, "SELECT concat(toString(serverUUID()), ' ', hostName(), ' ', toString(tcpPort())) AS server, toBool(getSetting('cloud_mode')) AS cloud").ScanStruct(&id)
	return id, err
}

// probe returns the configured addresses that the store may use. Without a
// cluster they must all lead to one server, or a failover would split the rows
// between two. So one that does not answer now is left out.
func (s *Store) probe(ctx context.Context) (usable []string, err error) {
	var first identity
	var failure error
	for _, address := range s.config.Servers() {
		id, err := s.identify(ctx, address)
		switch {
		case errors.Is(err, ErrTooOld):
			return nil, err
		case err != nil:
			failure, s.unchecked = cmp.Or(failure, err), append(s.unchecked, address)
			continue
		case id.Cloud && s.config.Cluster != "":
			return nil, errors.New("ClickHouse Cloud shares its tables between its servers itself; unset clickhouse.cluster")
		case s.config.Cluster != "":
			s.unchecked = nil
			return s.config.Servers(), nil
		case usable == nil:
			first, s.cloud = id, id.Cloud
		case id != first:
			return nil, fmt.Errorf("clickhouse.addresses: %s and %s are different servers, so a failover would split the data between them; "+
				"list only one, or set clickhouse.cluster", usable[0], address)
		}
		usable = append(usable, address)
	}
	if usable == nil {
		return nil, s.unreachable(failure)
	}
	if s.unchecked != nil {
		s.Log().Warn("some of clickhouse.addresses do not answer, so this process will not use them", "addresses", s.unchecked, "error", failure)
	}
	return usable, nil
}

// Unchecked returns the configured addresses that could not be shown to lead to
// the server in use.
func (s *Store) Unchecked() []string { return s.unchecked }

// Cloud reports whether the server is ClickHouse Cloud, where each connection
// can reach another of the servers that share the tables.
func (s *Store) Cloud() bool { return s.cloud }
