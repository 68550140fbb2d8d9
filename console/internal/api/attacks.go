package api

import (
	"context"

	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/internal/attackview"
	"github.com/weirflow/weir/internal/mitigation"
	"github.com/weirflow/weir/internal/query/request"
)

// Attacks reaches the attacks, which are not in the database.
type Attacks interface {
	State(context.Context) (*attackview.State, error)
	Ask(context.Context, mitigation.Request) (*attackview.Rules, error)
}

var attackEndpoints = []*endpoint{
	fromAttacks("attacks", "Attacks, those under way first.", attackview.ListParameters, func(r *request.Request) view[attackview.List] {
		q := attackview.ReadQuestion(r)
		return func(s *attackview.State) (*attackview.List, error) { return s.List(q), nil }
	}).forTenants(),
	fromAttacks("attacks/show", "One attack's whole record, with its rules and their log.", attackview.DetailParameters, func(r *request.Request) view[attackview.Detail] {
		id := r.Text("id")
		return func(s *attackview.State) (*attackview.Detail, error) { return s.Detail(id) }
	}).forTenants(),
	fromAttacks("attacks/rules", "The mitigation rules that are in force or proposed.", attackview.RulesParameters, func(r *request.Request) view[attackview.Rules] {
		all, limit := r.Boolean("all"), attackview.ReadLimit(r)
		return func(s *attackview.State) (*attackview.Rules, error) { return s.ListRules(all, limit), nil }
	}),
	fromAttacks("attacks/log", "Who blocked and unblocked what, the latest first.", attackview.LimitParameters, func(r *request.Request) view[attackview.Log] {
		limit := attackview.ReadLimit(r)
		return func(s *attackview.State) (*attackview.Log, error) { return s.Log(limit), nil }
	}),
	fromAttacks("alerts", "The alerts that are firing, and the latest that have resolved.", attackview.LimitParameters, func(r *request.Request) view[attackview.Alerts] {
		limit := attackview.ReadLimit(r)
		return func(s *attackview.State) (*attackview.Alerts, error) { return s.ListAlerts(limit), nil }
	}),
	changeRules(mitigation.Block, "Has routers drop an attack, or traffic to an address."),
	changeRules(mitigation.Unblock, "Withdraws a rule, the rules against an attack, or all within a prefix."),
	changeRules(mitigation.Approve, "Announces a rule that waits for approval."),
}

type view[T any] func(*attackview.State) (*T, error)

// withoutDatabase lets an endpoint answer while the database is busy or away.
func (e *endpoint) withoutDatabase() *endpoint {
	e.unqueued = true
	return e
}

// fromAttacks declares an endpoint that answers with a part of what is stored about attacks.
func fromAttacks[T any](name, summary string, parameters []request.Parameter, read func(*request.Request) view[T]) *endpoint {
	return declare(name, summary, parameters, func(a *API, r *request.Request) work[*T] {
		answer := read(r)
		return func(ctx context.Context) (*T, error) {
			state, err := a.Attacks.State(ctx)
			if err != nil {
				return nil, err
			}
			if a.tenant != nil {
				state = state.ForTenant(a.tenant.Name, a.tenant.Scope)
			}
			return answer(state)
		}
	}).withoutDatabase()
}

func changeRules(verb mitigation.Verb, summary string) *endpoint {
	return declare("attacks/"+string(verb), summary, attackview.ChangeParameters[verb], func(a *API, r *request.Request) work[*attackview.Rules] {
		q := attackview.ReadChange(r, verb)
		return func(ctx context.Context) (*attackview.Rules, error) {
			q.By = access.UserOf(ctx).Name + " (console)"
			return a.Attacks.Ask(ctx, q)
		}
	}).forAdmins().withoutDatabase()
}
