// Package query answers the questions of the API and the commands from ClickHouse.
//
// Each question is a method of [Engine], in a file of its name, such as series.go or
// bill.go. It starts a job, which runs the statements and gathers the notes. Questions
// about traffic describe it as a [Traffic], and then take two steps:
//
//   - prepare chooses the rule that counts each packet once (count.go), finds when each
//     exporter was heard (coverage.go), and ends the range where routers have reported all (delay.go).
//   - sources writes a statement for each table that is read (plan.go, traffic.go).
//
// Values reach SQL only as parameters, and names only from the declared
// columns. Aliases are capitalised, so that no custom column can shadow one.
package query

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/query/filter"
	"github.com/weirflow/weir/schemas"
)

// Database runs read-only queries in the database that holds Weir's tables. It
// calls row for each row, and cancels the query on the server when ctx ends.
type Database interface {
	Select(ctx context.Context, sql string, params map[string]string, settings map[string]any, row func([]any) error) error
}

// Engine holds what every question needs.
type Engine struct {
	Database Database
	Columns  schemas.Columns
	Oldest   func(table string, now time.Time) time.Time // rows before it may be missing; zero if none are
	Timeout  time.Duration                               // for one statement; 0 is no limit
	MaxRows  uint64                                      // that one statement may read; 0 is no limit

	shared sharedLookups
	tenant *tenant // nil for operators
}

// maxResultRows bounds what a statement can make this process hold.
const maxResultRows = 1_000_000

// InputError is a question that cannot be answered as it was put.
type InputError struct {
	Parameter string // the API's name for the part at fault
	Err       error
}

func (e *InputError) Error() string { return e.Parameter + ": " + e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

// Invalid makes an InputError.
func Invalid(parameter, format string, args ...any) error {
	return &InputError{parameter, fmt.Errorf(format, args...)}
}

// Answer says what an answer covers, and where it came from.
type Answer struct {
	From   time.Time `json:"from" doc:"The start of the range that was read. It is rounded where only rollups are left."`
	To     time.Time `json:"to" doc:"Its end, which is excluded. It is at most the end of the present second."`
	Tables []string  `json:"tables" doc:"The tables that the figures came from."`
	Notes  []string  `json:"notes" doc:"What a reader must know to trust the figures."`
	SQL    string    `json:"sql" doc:"The statements, with their values written in. Empty for a tenant."`

	Unsampled []Unsampled `json:"unsampled,omitempty" doc:"The interfaces that need sampling for the figures to be whole. Either end of a way through a router will do."`
}

// job is the work on one question.
type job struct {
	*Engine
	Answer
	asked  time.Time
	now    int64 // in Unix seconds; the end of the present second, if the question includes that
	params filter.Params

	// For a tenant, the conditions that have been written.
	scopeSQL string
	partySQL map[party]string

	// What has been looked up:
	verdicts  map[sidePeriod]verdicts
	coverages map[Period]coverage
	portLists map[Period][]port
	delays    map[float64]int64
	sparse    bool // some exporter has so few records that it is taken to be heard for whole hours or five minutes
}

// begin starts the work on a question about a period.
func (e *Engine) begin(p Period, now time.Time) *job {
	second := now.Unix()
	if p.To > second {
		second++
	}
	return &job{
		Engine: e, asked: now, now: second, Answer: Answer{From: unix(p.From), To: unix(p.To)}, partySQL: map[party]string{},
		verdicts: map[sidePeriod]verdicts{}, coverages: map[Period]coverage{}, portLists: map[Period][]port{}, delays: map[float64]int64{},
	}
}

// run is like lookUp, for a statement whose figures are in the answer.
func (j *job) run(ctx context.Context, sql string, each func(), into ...any) error {
	if j.tenant == nil { // a tenant's filter can name others, as can the rules for counting
		j.SQL = strings.TrimSpace(j.SQL + "\n\n" + j.params.Inline(sql) + ";")
	}
	return j.lookUp(ctx, sql, each, into...)
}

// lookUp runs a statement. It stores each row's values through the pointers, then calls each.
func (j *job) lookUp(ctx context.Context, sql string, each func(), into ...any) error {
	return j.selectRows(ctx, sql, scanner(each, into))
}

// selectRows runs every statement whose rows can reach an answer.
func (j *job) selectRows(ctx context.Context, sql string, row func([]any) error) error {
	if err := j.checkScope(sql); err != nil {
		return err
	}
	return j.selectUnscoped(ctx, sql, row)
}

// selectUnscoped is for public names, and for how and when the network is sampled. No tenant may be shown the latter.
func (j *job) selectUnscoped(ctx context.Context, sql string, row func([]any) error) error {
	settings := map[string]any{
		"max_rows_to_read": j.MaxRows,
		"max_result_rows":  maxResultRows,
		// The longest filter, repeated for each table read, is past the defaults.
		"max_query_size":   8 << 20,
		"max_ast_elements": 1 << 20,
		// In a cluster, a subquery must see every shard.
		"distributed_product_mode": "global",
	}
	if j.Timeout > 0 { // for when this process dies before it can cancel
		settings["max_execution_time"] = int(j.Timeout.Seconds()) + 1
	}
	return j.Database.Select(ctx, sql, j.params.Used(sql), settings, row)
}

// scanner returns a function that stores a row's values through the pointers, then calls each.
func scanner(each func(), into []any) func([]any) error {
	return func(row []any) error {
		for i, pointer := range into {
			target, value := reflect.ValueOf(pointer).Elem(), reflect.ValueOf(row[i])
			if !value.IsValid() || !value.Type().AssignableTo(target.Type()) {
				return fmt.Errorf("column %d of the result is %T, not %s", i+1, row[i], target.Type())
			}
			target.Set(value)
		}
		each()
		return nil
	}
}

// ErrTimeout marks a question that took too long.
var ErrTimeout = errors.New("the query ran past console.query_timeout")

// ExplainTimeout returns an ErrTimeout in place of a failure at or after ctx's deadline.
func (e *Engine) ExplainTimeout(ctx context.Context, err error) error {
	// Not ctx.Err: the driver's own deadline can fire a moment before the context's.
	if deadline, ok := ctx.Deadline(); ok && err != nil && !time.Now().Before(deadline) {
		return fmt.Errorf("%w (%v); choose a shorter range, or columns that the rollups have", ErrTimeout, e.Timeout)
	}
	return err
}
