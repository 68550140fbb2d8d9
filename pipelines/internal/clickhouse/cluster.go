package clickhouse

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/ch-go/proto"
)

// Shard is the servers that hold one part of the rows. Without a cluster there
// is one, of one server.
type Shard struct {
	Number   uint32
	Replicas []*Server
	current  atomic.Uint32 // counts the failures that moved work to the next replica
}

// Replicated reports whether the shard has several servers.
func (h *Shard) Replicated() bool { return len(h.Replicas) > 1 }

// try calls f with the replica in use. After a failure, the next call gets another.
func (h *Shard) try(f func(*Server) error) error {
	n := h.current.Load()
	err := f(h.Replicas[int(n)%len(h.Replicas)])
	if err != nil {
		h.current.CompareAndSwap(n, n+1)
	}
	return err
}

// ShardOf returns where a Kafka partition's rows go. Tokens are known only
// within a shard, so this never depends on which servers are up.
func (s *Store) ShardOf(partition int32) *Shard { return s.shards[int(partition)%len(s.shards)] }

// Shards returns the shards, in order.
func (s *Store) Shards() []*Shard { return s.shards }

func (s *Store) findShards(ctx context.Context) error {
	if s.config.Cluster == "" {
		s.shards = []*Shard{{Number: 1, Replicas: []*Server{s.entry}}}
		return nil
	}
	var hosts []struct {
		Shard uint32 `ch:"shard_num"`
		Host  string `ch:"host_name"`
		Port  uint16 `ch:"port"`
	}
	err := s.entry.SQL.Select(ctx, &hosts,
		"SELECT shard_num, host_name, port FROM system.clusters WHERE cluster = ? ORDER BY shard_num, replica_num", s.config.Cluster)
	if err != nil {
		return fmt.Errorf("clickhouse.cluster: %w", Explain(err))
	}
	if len(hosts) == 0 {
		return fmt.Errorf("clickhouse.cluster: the server knows no cluster %q; see its system.clusters", s.config.Cluster)
	}
	for i, m := range hosts {
		replica, err := s.newServer(net.JoinHostPort(m.Host, strconv.Itoa(int(m.Port))))
		if err != nil {
			return err
		}
		if i == 0 || m.Shard != hosts[i-1].Shard {
			s.shards = append(s.shards, &Shard{Number: m.Shard})
		}
		last := s.shards[len(s.shards)-1]
		last.Replicas = append(last.Replicas, replica)
	}
	return nil
}

// LocalName returns the name of the table that holds a shard's rows. In a
// cluster, the plain name belongs to the Distributed table over them.
func (s *Store) LocalName(table string) string {
	if s.config.Cluster != "" {
		return table + "_local"
	}
	return table
}

// Local is LocalName, qualified and quoted.
func (s *Store) Local(table string) string { return s.Qualified(s.LocalName(table)) }

// Qualified quotes a name in the store's database.
func (s *Store) Qualified(table string) string {
	return "`" + s.config.Database + "`.`" + table + "`"
}

// replicaTimeout bounds a wait for other replicas. ClickHouse's own limits are longer than writeTimeout.
const replicaTimeout = 30 * time.Second

// WithQuorum adds to an insert's settings that a majority of the replicas must
// have it, which of two is both. Besides saving it from the loss of a disk, that
// is what lets the others give up a part that only a dead replica has.
func (h *Shard) WithQuorum(settings map[string]any) map[string]any {
	if h.Replicated() {
		settings["insert_quorum"], settings["insert_quorum_parallel"] = "auto", 1
		settings["insert_quorum_timeout"], settings["async_insert"] = replicaTimeout.Milliseconds(), 0
	}
	return settings
}

// SyncReplica waits until a replica has every part that its shard has committed.
func (s *Store) SyncReplica(ctx context.Context, h *Shard, v *Server, table string) error {
	if !h.Replicated() {
		return nil
	}
	err := v.Exec(ctx, map[string]any{"receive_timeout": int(replicaTimeout.Seconds())}, "SYSTEM SYNC REPLICA "+s.Local(table)+" LIGHTWEIGHT")
	if ErrorCode(err) == proto.ErrTimeoutExceeded {
		return fmt.Errorf("%s still lacks parts of %s that another replica has; start that replica, or drop it with SYSTEM DROP REPLICA if it is lost: %w",
			v.Addresses[0], s.LocalName(table), err)
	}
	return err
}
