package clickhouse

import (
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/spread"
	"github.com/weirflow/weir/pipelines/internal/exactlyonce"
	"github.com/weirflow/weir/schemas"
)

// ledger tells a partition's new owner what a raw table and its rollups hold.
type ledger struct {
	*Store
	raw        *Table
	rollups    []*Table
	sender     string // the column that holds a record's source address
	comparable bool   // that and the site are filled
}

// FlowLedger returns the ledger of weir.flows.
func (s *Store) FlowLedger() exactlyonce.Ledger {
	filled := func(name string) bool {
		return slices.ContainsFunc(s.written, func(c schemas.Column) bool { return c.Name == name })
	}
	return ledger{s, s.Table(schemas.TableFlows), s.Rollups(), "sender", filled("site") && filled("sender")}
}

// RouteLedger returns the ledger of weir.bmp.
func (s *Store) RouteLedger() exactlyonce.Ledger {
	return ledger{s, s.Table(schemas.TableRoutes), nil, "router", true}
}

// ask runs queries on the shard of a partition, once its replica has all rows. It
// fails while an insert runs that ends after an offset, since nobody knows of that.
func (l ledger) ask(ctx context.Context, partition int32, known int64, queries func(*Server) error) error {
	shard := l.ShardOf(partition)
	return shard.try(func(v *Server) error {
		running, err := Values[string](ctx, v, fmt.Sprintf("SELECT query_id FROM system.processes WHERE (splitByChar(':', query_id) AS id)[1] = '%s.%s' "+
			"AND id[3] = '%d' AND toInt64OrZero(id[5]) > %d", l.config.Database, l.raw.Name, partition, known)) // see queryID
		if err != nil {
			return err
		}
		if len(running) > 0 {
			return fmt.Errorf("an earlier owner's insert is still running, as query %s", running[0])
		}
		for _, t := range append([]*Table{l.raw}, l.rollups...) {
			if err := l.SyncReplica(ctx, shard, v, t.Name); err != nil {
				return err
			}
		}
		return Explain(queries(v))
	})
}

func (l ledger) Beyond(ctx context.Context, log [16]byte, partition int32, offset int64, since time.Time) (beyond bool, err error) {
	var selects []string
	for _, t := range append([]*Table{l.raw}, l.rollups...) {
		where := fmt.Sprintf("%s AND kafka_offset >= %d", ofPartition(log, partition), offset)
		if t.Name != schemas.TableFlows { // whose sorting key has the offset
			where += fmt.Sprintf(" AND time >= toDateTime(%d, 'UTC')", max(0, since.Add(-spread.Longest).Truncate(t.Bucket).Unix()))
		}
		selects = append(selects, fmt.Sprintf("(SELECT 1 FROM %s WHERE %s LIMIT 1)", l.Local(t.Name), where))
	}
	err = l.ask(ctx, partition, offset, func(v *Server) error {
		found, err := Values[uint8](ctx, v, strings.Join(selects, " UNION ALL "))
		beyond = len(found) > 0
		return err
	})
	return beyond, err
}

// storedRecord is a raw row's place in Kafka, and its fingerprint.
type storedRecord struct {
	Topic, Site, Sender     string
	Partition, Offset, Time int64
}

func (l ledger) recordColumns() string {
	return fmt.Sprintf("toString(kafka_topic_id) AS Topic, toString(site) AS Site, toString(%s) AS Sender, "+
		"toInt64(kafka_partition) AS Partition, toInt64(kafka_offset) AS Offset, toUnixTimestamp64Milli(time) AS Time", l.sender)
}

func (r storedRecord) parse() exactlyonce.StoredRecord {
	sender, _ := netip.ParseAddr(r.Sender) // ClickHouse printed it
	id, _ := parseTopic(r.Topic)
	return exactlyonce.StoredRecord{
		Fingerprint: exactlyonce.Fingerprint{Time: schemas.At(time.UnixMilli(r.Time)), Site: r.Site, Sender: sender.Unmap()},
		Log:         id, Partition: int32(r.Partition), Offset: r.Offset,
	}
}

// parseTopic fails for rows that a user inserted.
func parseTopic(text string) (id [16]byte, ok bool) {
	b, err := base64.RawURLEncoding.DecodeString(text)
	return id, err == nil && copy(id[:], b) == len(id)
}

func (l ledger) Find(ctx context.Context, times []time.Time) (records []exactlyonce.StoredRecord, err error) {
	var millis, minutes []string
	for _, t := range times {
		millis = append(millis, fmt.Sprint(t.UnixMilli()))
		minutes = append(minutes, "("+l.raw.During(t.Truncate(time.Minute), t.Truncate(time.Minute).Add(time.Minute))+")")
	}
	for _, shard := range l.shards {
		var rows []storedRecord
		err := shard.try(func(v *Server) error {
			return v.SQL.Select(ctx, &rows, fmt.Sprintf("SELECT DISTINCT %s FROM %s AS f WHERE (%s) AND Time IN (%s) AND Topic != ''",
				l.recordColumns(), l.Local(l.raw.Name), strings.Join(slices.Compact(minutes), " OR "), strings.Join(millis, ", ")))
		})
		if err != nil {
			return nil, Explain(err)
		}
		for _, row := range rows {
			records = append(records, row.parse())
		}
	}
	return records, nil
}

func (l ledger) Logs(ctx context.Context, partition int32) (logs []exactlyonce.StoredLog, err error) {
	err = l.ask(ctx, partition, 0, func(v *Server) error {
		logs, err = l.logs(ctx, v, partition)
		return err
	})
	return logs, err
}

// logs reads the rollups first, so that it can skip all but the end of the raw table.
func (l ledger) logs(ctx context.Context, v *Server, partition int32) ([]exactlyonce.StoredLog, error) {
	found := map[[16]byte]*exactlyonce.StoredLog{}
	where := fmt.Sprintf("kafka_partition = %d", partition)
	for _, t := range append(slices.Clone(l.rollups), l.raw) {
		if t == l.raw && len(found) > 0 {
			from := int64(math.MaxInt64)
			for _, log := range found {
				from = min(from, slices.Max(log.Ends)-exactlyonce.MaxRecords)
			}
			where += fmt.Sprintf(" AND kafka_offset >= %d", max(0, from))
		}
		var rows []struct {
			Topic         string
			First, Newest int64
			Ends          []int64
		}
		// A rollup's row has only the highest offset of its flows.
		err := v.SQL.Select(ctx, &rows, fmt.Sprintf("SELECT Topic, min(a) AS First, max(t) AS Newest, groupArray(b) AS Ends FROM ("+
			"SELECT toString(kafka_topic_id) AS Topic, toInt64(min(kafka_offset)) AS a, toInt64(max(kafka_offset)) + 1 AS b, toInt64(toUnixTimestamp(max(time))) AS t "+
			"FROM %s WHERE %s GROUP BY Topic, %s) GROUP BY Topic", l.Local(t.Name), where, t.PartitionKey()))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			id, ok := parseTopic(row.Topic)
			if !ok {
				continue
			}
			log := found[id]
			if log == nil { // the finest rollup tells the time best
				log = &exactlyonce.StoredLog{ID: id, Start: row.First}
				log.Newest.Time = schemas.At(time.Unix(row.Newest, 0).Add(t.Bucket))
				found[id] = log
			} else if slices.Max(log.Ends) != slices.Max(row.Ends) {
				log.Ragged = true
			}
			log.Start, log.Ends = min(log.Start, row.First), append(log.Ends, row.Ends...)
		}
	}
	var logs []exactlyonce.StoredLog
	for _, log := range found {
		slices.Sort(log.Ends)
		log.Ends = slices.Compact(log.Ends)
		var newest []storedRecord
		err := v.SQL.Select(ctx, &newest, fmt.Sprintf("SELECT %s FROM %s WHERE %s AND kafka_offset >= %d ORDER BY Time DESC, Offset DESC LIMIT 1",
			l.recordColumns(), l.Local(l.raw.Name), ofPartition(log.ID, partition), max(0, slices.Max(log.Ends)-exactlyonce.MaxRecords)))
		if err != nil {
			return nil, err
		}
		if len(newest) == 1 {
			log.Newest = newest[0].parse()
			// The routes of an MRT file have no router, and their rows other times than their records.
			log.Comparable = l.comparable && (l.raw.Name == schemas.TableFlows || !log.Newest.Sender.IsUnspecified())
		} else if len(found) == 1 { // the very first insert may have reached only rollups, which cannot tell where it began
			log.Start = 0
		}
		logs = append(logs, *log)
	}
	return logs, nil
}
