package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/weirflow/weir/internal/billing"
	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/schemas"
)

// layOutBills has a row for each closed bill, with time as its period's start. Nothing changes or deletes one.
func (t *Table) layOutBills() {
	const packed = "CODEC(ZSTD(1))"
	t.Keys = "ORDER BY (time, account)"
	t.Columns = []Column{
		{"time", "DateTime('UTC')", packed}, {"until", "DateTime('UTC')", packed}, {"account", "String", packed}, {"month", "String", packed},
		{"closed_at", "DateTime64(3, 'UTC')", packed}, {"closed_by", "String", packed},
		{"format", "UInt8", packed}, {"bill", "String", packed}, {"samples", "String", packed},
	}
}

// SaveBills stores each bill whose account has none of an overlapping period, and says which it stored.
func (s *Store) SaveBills(ctx context.Context, bills []query.ClosedBill) (saved []bool, err error) {
	const attempts = 10
	err = s.insertLocked(ctx, schemas.TableBills, "close-bills", attempts, func(ctx context.Context, v *Server, rows driver.Batch) error {
		taken, err := s.closedPeriods(ctx, v, bills)
		if err != nil {
			return err
		}
		saved = make([]bool, len(bills))
		for i, b := range bills {
			p := billing.Between(b.From, b.To)
			if saved[i] = !slices.ContainsFunc(taken[b.Account], p.Overlaps); !saved[i] {
				continue
			}
			if err := rows.Append(b.From, b.To, b.Account, b.Month, b.ClosedAt, b.ClosedBy, b.Format, string(b.Bill), string(b.Samples)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("storing closed bills on %s: %w", s.shards[0].Replicas[0].Addresses[0], err)
	}
	return saved, nil
}

// closedPeriods returns, by account, the periods of the stored bills that some new ones could overlap.
func (s *Store) closedPeriods(ctx context.Context, v *Server, bills []query.ClosedBill) (map[string][]billing.Period, error) {
	var stored []struct {
		Account string    `ch:"account"`
		From    time.Time `ch:"time"`
		To      time.Time `ch:"until"`
	}
	first := slices.MinFunc(bills, func(a, b query.ClosedBill) int { return a.From.Compare(b.From) }).From
	err := v.SQL.Select(ctx, &stored, fmt.Sprintf("SELECT account, time, until FROM %s WHERE toUnixTimestamp(until) > %d", s.Local(schemas.TableBills), first.Unix()))
	periods := map[string][]billing.Period{}
	for _, b := range stored {
		periods[b.Account] = append(periods[b.Account], billing.Between(b.From, b.To))
	}
	return periods, err
}
