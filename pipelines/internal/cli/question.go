package cli

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirflow/weir/internal/query"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/pipelines/internal/clickhouse"
	"github.com/weirflow/weir/pipelines/internal/routes/vrplog"
	"github.com/weirflow/weir/pipelines/internal/stage"
	"github.com/weirflow/weir/schemas"
)

// flagName is the flag that stands for a parameter of the API.
func flagName(parameter string) string { return strings.ReplaceAll(parameter, "_", "-") }

// placeholders says what --help calls the value of a parameter's flag.
var placeholders = map[string]string{
	"from": "time", "to": "time", "at": "time", "for": "duration", "filter": "filter", "limit": "number", "by": "grouping",
	"state": "state", "target": "prefix", "remote": "prefix", "reason": "text", "method": "method",
	"proto": "protocol", "src_port": "ports", "dst_port": "ports", "min_size": "bytes", "tcp_flags": "flags",
}

// textFlag is a string flag whose placeholder is not a word of its usage.
type textFlag struct{ text, placeholder string }

func (f *textFlag) Set(text string) error {
	f.text = text
	return nil
}

func (f *textFlag) String() string { return f.text }

func (f *textFlag) Type() string { return f.placeholder }

// addParameterFlags gives a command a flag for each parameter of an endpoint.
// A required parameter gets none, since it is the command's argument.
func addParameterFlags(cmd *cobra.Command, parameters []request.Parameter) {
	for _, p := range parameters {
		usage := strings.ToLower(p.Doc[:1]) + strings.TrimSuffix(p.Doc[1:], ".")
		if p.Boolean {
			cmd.Flags().Bool(flagName(p.Name), false, usage)
		} else if !p.Required {
			cmd.Flags().Var(&textFlag{p.Default, cmp.Or(placeholders[p.Name], "value")}, flagName(p.Name), usage)
		}
	}
}

// newRequest takes each parameter from the flag of the same name. One that has no flag is the command's argument.
func newRequest(cmd *cobra.Command, parameters []request.Parameter, columns schemas.Columns) *request.Request {
	values := url.Values{}
	for _, p := range parameters {
		if flag := cmd.Flags().Lookup(flagName(p.Name)); flag != nil {
			values.Set(p.Name, flag.Value.String())
		} else {
			values[p.Name] = cmd.Flags().Args()
		}
	}
	return request.New(cmd.Name(), parameters, values, columns, time.Now().UTC())
}

// flagError words a mistake in a parameter as one in the flag of the same name,
// unless that parameter is among the command's arguments.
func flagError(err error, arguments ...string) error {
	switch mistake, ok := errors.AsType[*query.InputError](err); {
	case !ok:
		return err
	case slices.Contains(arguments, mistake.Parameter):
		return usageError{mistake}
	default:
		return usagef("--%s: %v", flagName(mistake.Parameter), mistake.Err)
	}
}

// ask reads a question from a command's flags and arguments, and answers it as the console would.
func ask[Q, A any](cmd *cobra.Command, env *stage.Env, parameters []request.Parameter,
	read func(*request.Request) Q, answer func(*query.Engine, context.Context, Q, time.Time) (A, error),
) (none A, _ error) {
	var arguments []string
	for _, p := range parameters {
		if cmd.Flags().Lookup(flagName(p.Name)) == nil {
			arguments = append(arguments, p.Name)
		}
	}
	columns, err := env.Config.Enrich.Columns()
	if err != nil {
		return none, err
	}
	r := newRequest(cmd, parameters, columns)
	question := read(r)
	if err := r.Err(); err != nil {
		return none, flagError(err, arguments...)
	}
	store, err := clickhouse.Open(cmd.Context(), env.Config, env.Telemetry)
	if err != nil {
		return none, err
	}
	defer store.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), env.Config.Console.QueryTimeout)
	defer cancel()
	engine := queryEngine(env, store)
	result, err := answer(engine, ctx, question, r.Now)
	return result, flagError(engine.ExplainTimeout(ctx, err), arguments...)
}

// queryEngine returns an engine with the console's limits.
func queryEngine(env *stage.Env, store *clickhouse.Store) *query.Engine {
	c := &env.Config.Console
	return &query.Engine{Database: withVRPs{store, env}, Columns: store.Columns(), Oldest: store.Oldest, Timeout: c.QueryTimeout, MaxRows: uint64(c.MaxRows)}
}

// withVRPs is a database that is a query.VRPSource too.
type withVRPs struct {
	*clickhouse.Store
	env *stage.Env
}

func (w withVRPs) VRPs(ctx context.Context) (*rpki.Table, error) {
	return new(vrplog.OnDemand).Read(ctx, w.env.Kafka, w.env.Telemetry)
}
