package clickhouse

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
)

// shard is the servers that hold one share of the rows. Without a cluster there
// is one, of one server.
type shard struct {
	number   uint32
	replicas []*server
	current  atomic.Uint32 // counts the failures that moved work to the next replica
}

func (h *shard) replicated() bool { return len(h.replicas) > 1 }

// try calls f with the replica in use. After a failure, the next call gets another.
func (h *shard) try(f func(*server) error) error {
	n := h.current.Load()
	err := f(h.replicas[int(n)%len(h.replicas)])
	if err != nil {
		h.current.CompareAndSwap(n, n+1)
	}
	return err
}

// shardOf returns where a Kafka partition's rows go. Tokens are known only
// within a shard, so this never depends on which servers are up.
func (s *Store) shardOf(partition int32) *shard { return s.shards[int(partition)%len(s.shards)] }

func (s *Store) findShards(ctx context.Context) error {
	if s.config.Cluster == "" {
		s.shards = []*shard{{number: 1, replicas: []*server{s.entry}}}
		return nil
	}
	var members []struct {
		Shard uint32 `ch:"shard_num"`
		Host  string `ch:"host_name"`
		Port  uint16 `ch:"port"`
	}
	err := s.entry.sql.Select(ctx, &members,
		"SELECT shard_num, host_name, port FROM system.clusters WHERE cluster = ? ORDER BY shard_num, replica_num", s.config.Cluster)
	if err != nil {
		return fmt.Errorf("clickhouse.cluster: %w", Explain(err))
	}
	if len(members) == 0 {
		return fmt.Errorf("clickhouse.cluster: the server knows no cluster %q; see its system.clusters", s.config.Cluster)
	}
	for i, m := range members {
		replica, err := s.newServer(net.JoinHostPort(m.Host, strconv.Itoa(int(m.Port))))
		if err != nil {
			return err
		}
		if i == 0 || m.Shard != members[i-1].Shard {
			s.shards = append(s.shards, &shard{number: m.Shard})
		}
		last := s.shards[len(s.shards)-1]
		last.replicas = append(last.replicas, replica)
	}
	return nil
}

// localName returns the name of the table that holds a shard's rows. In a
// cluster, the plain name belongs to the Distributed table over them.
func (s *Store) localName(table string) string {
	if s.config.Cluster != "" {
		return table + "_local"
	}
	return table
}

// local is localName, qualified and quoted.
func (s *Store) local(table string) string { return s.qualified(s.localName(table)) }

func (s *Store) qualified(table string) string {
	return "`" + s.config.Database + "`.`" + table + "`"
}

// catchUp waits until a replica has every part that its shard has committed.
func (s *Store) catchUp(ctx context.Context, h *shard, v *server, table string) error {
	if !h.replicated() {
		return nil
	}
	return v.exec(ctx, nil, "SYSTEM SYNC REPLICA "+s.local(table)+" LIGHTWEIGHT")
}
