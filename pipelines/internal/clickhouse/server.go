package clickhouse

import (
	"context"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go"
	clickhousego "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"
)

const (
	dialTimeout    = 10 * time.Second
	maxConnections = 64
	maxIdle        = 16
)

// server is a ClickHouse server, at the first of its addresses that answers.
// Statements go through clickhouse-go, and blocks through ch-go, which sends a
// batch's memory without copying it.
type server struct {
	addresses []string
	sql       driver.Conn // in no database, so it works before ours exists
	options   ch.Options

	mu   sync.Mutex
	idle []*ch.Client
}

func (s *Store) newServer(addresses ...string) (*server, error) {
	sql, err := s.dial(addresses, "")
	options := ch.Options{
		Database: s.config.Database, User: s.config.Username, Password: string(s.config.Password),
		TLS: s.tls, DialTimeout: dialTimeout, HandshakeTimeout: dialTimeout, ClientName: "weir",
	}
	if s.config.Compression == "lz4" {
		options.Compression = ch.CompressionLZ4
	}
	return &server{addresses: addresses, sql: sql, options: options}, err
}

// dial returns a pool that connects when it is first used.
func (s *Store) dial(addresses []string, database string) (driver.Conn, error) {
	return clickhousego.Open(&clickhousego.Options{
		Addr:         addresses,
		Auth:         clickhousego.Auth{Database: database, Username: s.config.Username, Password: string(s.config.Password)},
		TLS:          s.tls,
		DialTimeout:  dialTimeout,
		ReadTimeout:  time.Hour, // a caller's context is the real bound
		MaxOpenConns: maxConnections,
		MaxIdleConns: maxIdle,
	})
}

// send runs a query that carries a block.
func (v *server) send(ctx context.Context, query ch.Query) error {
	client, err := v.acquire(ctx)
	if err != nil {
		return err
	}
	if err := client.Do(ctx, query); err != nil {
		_ = client.Close()
		v.dropIdle() // the server may have restarted, which breaks them all
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.idle) == maxIdle {
		_ = client.Close()
	} else {
		v.idle = append(v.idle, client)
	}
	return nil
}

func (v *server) acquire(ctx context.Context) (client *ch.Client, err error) {
	v.mu.Lock()
	if n := len(v.idle); n > 0 {
		client, v.idle = v.idle[n-1], v.idle[:n-1]
	}
	v.mu.Unlock()
	options := v.options
	for i := 0; client == nil && i < len(v.addresses); i++ {
		options.Address = v.addresses[i]
		client, err = ch.Dial(ctx, options)
	}
	return client, err
}

func (v *server) dropIdle() {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, client := range v.idle {
		_ = client.Close()
	}
	v.idle = nil
}

func (v *server) close() error {
	if v == nil {
		return nil
	}
	v.dropIdle()
	return v.sql.Close()
}

// exec runs a statement with settings of its own.
func (v *server) exec(ctx context.Context, settings map[string]any, statement string) error {
	return Explain(v.sql.Exec(clickhousego.Context(ctx, clickhousego.WithSettings(settings)), statement))
}

// column runs a query and returns its one column.
func column[T any](ctx context.Context, v *server, query string) ([]T, error) {
	rows, err := v.sql.Query(ctx, query)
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
