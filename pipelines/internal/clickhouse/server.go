package clickhouse

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/weirflow/weir/pipelines/internal/retry"
)

const (
	dialTimeout    = 10 * time.Second
	maxConnections = 64
	maxIdle        = 16
)

// Server is a ClickHouse server, at the first of its addresses that answers.
// Statements go through clickhouse-go, and blocks through ch-go, which sends a
// batch's memory without copying it.
type Server struct {
	Addresses []string
	SQL       driver.Conn // in no database, so it works before ours exists
	options   ch.Options

	mu   sync.Mutex
	idle []*ch.Client
}

func (s *Store) newServer(addresses ...string) (*Server, error) {
	settings := clickhousego.Settings{}
	if s.cloud { // or a read could miss what was just written through another connection
		settings["select_sequential_consistency"] = 1
	}
	sql, err := s.dial(addresses, "", settings)
	options := ch.Options{
		Database: s.config.Database, User: s.config.Username, Password: string(s.config.Password),
		TLS: s.tls, DialTimeout: dialTimeout, HandshakeTimeout: dialTimeout, ClientName: "weir",
	}
	if s.config.Compression == "lz4" {
		options.Compression = ch.CompressionLZ4
	}
	return &Server{Addresses: addresses, SQL: sql, options: options}, err
}

// dial returns a pool that connects when it is first used.
func (s *Store) dial(addresses []string, database string, settings clickhousego.Settings) (driver.Conn, error) {
	return clickhousego.Open(&clickhousego.Options{
		Addr:         addresses,
		Auth:         clickhousego.Auth{Database: database, Username: s.config.Username, Password: string(s.config.Password)},
		Settings:     settings,
		TLS:          s.tls,
		DialTimeout:  dialTimeout,
		ReadTimeout:  time.Hour, // a caller's context is the real bound
		MaxOpenConns: maxConnections,
		MaxIdleConns: maxIdle,
	})
}

// errWriteFailed is a failure that chDB only counts: it answers as if it had written the file.
var errWriteFailed = errors.New("ClickHouse could not write a file; its disk may be full")

// Send runs a query that carries a block.
func (v *Server) Send(ctx context.Context, query ch.Query) error {
	client, err := v.acquire(ctx)
	if err != nil {
		return err
	}
	query.OnProfileEvents = func(_ context.Context, events []ch.ProfileEvent) error {
		for _, e := range events {
			if e.Name == "WriteBufferFromFileDescriptorWriteFailed" && e.Value > 0 {
				return errWriteFailed
			}
		}
		return nil
	}
	if err := client.Do(ctx, query); err != nil {
		_ = client.Close()
		v.dropIdle() // the server may have restarted, which breaks them all
		return err
	}
	v.release(client)
	return nil
}

func (v *Server) release(client *ch.Client) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.idle) == maxIdle {
		_ = client.Close()
	} else {
		v.idle = append(v.idle, client)
	}
}

func (v *Server) acquire(ctx context.Context) (client *ch.Client, err error) {
	v.mu.Lock()
	if n := len(v.idle); n > 0 {
		client, v.idle = v.idle[n-1], v.idle[:n-1]
	}
	v.mu.Unlock()
	options := v.options
	for i := 0; client == nil && i < len(v.Addresses); i++ {
		options.Address = v.Addresses[i]
		client, err = ch.Dial(ctx, options)
	}
	return client, err
}

func (v *Server) dropIdle() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, client := range v.idle {
		_ = client.Close()
	}
	v.idle = nil
}

func (v *Server) close() error {
	if v == nil {
		return nil
	}
	v.dropIdle()
	return v.SQL.Close()
}

// Exec runs a statement with settings of its own.
func (v *Server) Exec(ctx context.Context, settings map[string]any, statement string) error {
	return Explain(v.SQL.Exec(clickhousego.Context(ctx, clickhousego.WithSettings(settings)), statement))
}

// Values runs a query and returns its one column.
func Values[T any](ctx context.Context, v *Server, query string) ([]T, error) {
	rows, err := v.SQL.Query(ctx, query)
	if err != nil {
		return nil, Explain(err)
	}
	defer rows.Close()
	var values []T
	for rows.Next() {
		var value T
		if err := rows.Scan(&value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return values, Explain(rows.Err())
}

// Define runs DDL statements in order. Replicas refuse an ALTER while another is under way.
func (v *Server) Define(ctx context.Context, statements ...string) error {
	settings := map[string]any{"allow_suspicious_low_cardinality_types": 1} // for addresses with few values
	for _, statement := range statements {
		if err := retry.UpTo(ctx, 8, HasCode(errCannotAssignAlter), func() error { return v.Exec(ctx, settings, statement) }); err != nil {
			return err
		}
	}
	return nil
}
