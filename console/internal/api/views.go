package api

import (
	"context"
	"fmt"
	"math"

	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/internal/query/request"
	"github.com/weirflow/weir/internal/savedview"
)

var viewVersion = request.Parameter{Name: "version", Doc: "Refuse the change unless the view still has this version. 0 skips the check.", Default: "0", Max: math.MaxInt32}

var viewEndpoints = []*endpoint{
	declare("views", "The saved views and dashboards that you may see.", []request.Parameter{{Name: "id", Doc: "Only the view with this id."}}, (*API).listViews).forTenants(),
	declare("views/save", "Stores a view or a dashboard.", []request.Parameter{
		{Name: "id", Doc: "The id of the view to replace. By default a new view is made."},
		viewVersion,
		{Name: "kind", Doc: "The kind of view.", Default: savedview.KindView, Choices: []string{savedview.KindView, savedview.KindDashboard}},
		{Name: "name", Doc: "Its name.", Required: true},
		{Name: "url", Doc: "A view's page, such as explore?by=dst_as. For a dashboard, its settings, such as from=24h."},
		{Name: "panels", Doc: `A dashboard's graphs, as JSON such as [{"title": "Top ASes", "url": "explore?by=dst_as"}].`},
		{Name: "shared", Doc: "Whether others see it. If this is not given, it stays as it was; with no login of your own, a new one is shared.", Boolean: true},
	}, (*API).saveView).forTenants().forOwners(),
	declare("views/delete", "Deletes a view or a dashboard, and answers with it.", []request.Parameter{
		{Name: "id", Doc: "The id of the view to delete.", Required: true},
		viewVersion,
	}, (*API).deleteView).forTenants().forOwners(),
}

func (a *API) listViews(r *request.Request) work[*savedview.List] {
	id := r.Text("id")
	return func(ctx context.Context) (*savedview.List, error) { return a.Views.List(ctx, access.UserOf(ctx), id) }
}

func viewTarget(r *request.Request) savedview.Target {
	return savedview.Target{ID: r.Text("id"), Version: uint64(r.Integer("version", 0))}
}

func (a *API) saveView(r *request.Request) work[*savedview.View] {
	panels, err := savedview.ParsePanels(r.Text("panels"))
	c := savedview.Change{Target: viewTarget(r), Content: savedview.Content{Kind: r.Text("kind"), Name: r.Text("name"), URL: r.Text("url"), Panels: panels}}
	if r.Text("shared") != "" {
		c.Shared = new(r.Boolean("shared"))
	}
	return a.changeView("saved", func(ctx context.Context, u access.User) (*savedview.View, error) {
		if err != nil {
			return nil, err
		}
		return a.Views.Save(ctx, u, c, r.Now)
	})
}

func (a *API) deleteView(r *request.Request) work[*savedview.View] {
	target := viewTarget(r)
	return a.changeView("deleted", func(ctx context.Context, u access.User) (*savedview.View, error) {
		return a.Views.Delete(ctx, u, target, r.Now)
	})
}

func (a *API) changeView(done string, change func(context.Context, access.User) (*savedview.View, error)) work[*savedview.View] {
	return func(ctx context.Context) (*savedview.View, error) {
		u := access.UserOf(ctx)
		v, err := change(ctx, u)
		if err == nil {
			a.Log.Info(fmt.Sprintf("a %s was %s", v.Kind, done), "id", v.ID, "by", u.Name)
		}
		return v, err
	}
}
