package savedview

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/access"
	"github.com/weirflow/weir/internal/query"
)

// format is the version of a Row's body.
const format = 1

// limit bounds some views and dashboards together.
type limit struct {
	count, bytes int
	whose        string
}

var (
	ownerLimit  = limit{200, 2 << 20, "you have"}
	tenantLimit = limit{2000, 16 << 20, "all users together have"}
)

// ErrForbidden marks a change that the user, or the console itself, has no right to make.
var ErrForbidden = errors.New("not allowed")

// Row is a row of the table saved_views. A deleted view leaves its slot to the next
// new one, so the table stays bounded however many come and go.
type Row struct {
	Slot    uint32    `ch:"slot"`
	Version uint64    `ch:"version"` // a slot's highest is its present row
	Time    time.Time `ch:"time"`
	ID      string    `ch:"id"`    // empty in a free slot
	Owner   string    `ch:"owner"` // an access.User's ID
	Format  uint8     `ch:"format"`
	Body    string    `ch:"body"` // a body, as JSON
}

type body struct {
	Content
	Shared    bool   `json:"shared"`
	OwnerName string `json:"owner_name"`
}

// Store holds each tenant's rows. The operators' tenant is "".
type Store interface {
	// DeclaredViews returns what the config gives a tenant.
	DeclaredViews(tenant string) []Content
	// SavedViews returns each slot's present row.
	SavedViews(ctx context.Context, tenant string) ([]Row, error)
	// SaveView adds the row that decide makes of those, while nobody else can add one.
	SaveView(ctx context.Context, tenant string, decide func([]Row) (Row, error)) error
}

// Library is all that is saved or declared.
type Library struct{ Store Store }

// View is a view or a dashboard, as one user sees it.
type View struct {
	Content
	ID        string    `json:"id"`
	Version   uint64    `json:"version" doc:"It rises with each change."`
	Shared    bool      `json:"shared" doc:"Whether all operators see it or, if it is a tenant's, all of that tenant's users."`
	Declared  bool      `json:"declared" doc:"Whether it is from the config."`
	Owner     string    `json:"owner" doc:"Who made it. Empty if they had no name."`
	Own       bool      `json:"own" doc:"Whether you did."`
	MayChange bool      `json:"may_change"`
	Changed   time.Time `json:"changed,omitzero"`
}

// List is what a user may see, by name.
type List struct {
	Views      []View   `json:"views"`
	HasPrivate bool     `json:"has_private" doc:"Whether you can keep a view private, which needs a login of your own."`
	Notes      []string `json:"notes"`
}

// view returns the row as u sees it, if u does.
func (r Row) view(u access.User) (_ View, visible bool) {
	var b body
	if r.ID == "" || r.Format != format || json.Unmarshal([]byte(r.Body), &b) != nil {
		return View{}, false
	}
	own := r.Owner == u.ID
	return View{
		Content: b.Content, ID: r.ID, Version: r.Version, Shared: b.Shared, Owner: b.OwnerName, Own: own, Changed: r.Time.UTC(),
		MayChange: own || r.Owner == "" || u.Role == access.Admin || u.Visiting,
	}, own || b.Shared
}

const declaredPrefix = "config:"

// List returns what u may see: all of it, or only the one with an id.
func (l Library) List(ctx context.Context, u access.User, id string) (*List, error) {
	rows, err := l.Store.SavedViews(ctx, u.Tenant)
	if err != nil {
		return nil, err
	}
	list := &List{HasPrivate: u.ID != ""}
	for _, c := range l.Store.DeclaredViews(u.Tenant) {
		list.Views = append(list.Views, View{Content: c, ID: declaredPrefix + c.Kind + ":" + c.Name, Shared: true, Declared: true})
	}
	for _, r := range rows {
		if v, visible := r.view(u); visible {
			list.Views = append(list.Views, v)
		}
	}
	if slices.ContainsFunc(rows, func(r Row) bool { return r.ID != "" && r.Format > format }) {
		list.Notes = append(list.Notes, "Some were saved by a newer release of Weir, and show only in its console.")
	}
	if id != "" {
		if list.Views = slices.DeleteFunc(list.Views, func(v View) bool { return v.ID != id }); len(list.Views) == 0 {
			return nil, errNotFound
		}
	}
	slices.SortFunc(list.Views, func(a, b View) int {
		return cmp.Or(strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)), strings.Compare(a.ID, b.ID))
	})
	return list, nil
}

var errNotFound = query.Invalid("id", "there is no such view or dashboard; it may be deleted, or private to someone else")

// Target names a stored view. With a version, it is refused once the view has changed.
type Target struct {
	ID      string
	Version uint64
}

func (t Target) find(rows []Row, u access.User) (Row, View, error) {
	if strings.HasPrefix(t.ID, declaredPrefix) {
		return Row{}, View{}, fmt.Errorf("%w: it is declared in the config; change it there, or save a copy", ErrForbidden)
	}
	for _, r := range rows {
		switch v, visible := r.view(u); {
		case !visible || r.ID != t.ID:
		case !v.MayChange:
			return r, v, fmt.Errorf("%w: only %s or an admin may change this %s; save a copy", ErrForbidden, v.Owner, v.Kind)
		case t.Version != 0 && t.Version != r.Version:
			return r, v, query.Invalid("version", "this %s has changed since you loaded it; look at it again, and repeat your change", v.Kind)
		default:
			return r, v, nil
		}
	}
	return Row{}, View{}, errNotFound
}

// Change makes a view or, with a target, replaces one.
type Change struct {
	Target
	Content Content
	// Shared may be nil. Then a view stays as it was, and a new one is private if it can be.
	Shared *bool
}

// Save stores a change.
func (l Library) Save(ctx context.Context, u access.User, c Change, now time.Time) (*View, error) {
	content, err := c.Content.Clean()
	if err != nil {
		return nil, err
	}
	var row Row
	err = l.Store.SaveView(ctx, u.Tenant, func(rows []Row) (_ Row, err error) {
		var old View
		if c.ID == "" {
			row, old = newRow(rows, u)
		} else if row, old, err = c.find(rows, u); err != nil {
			return row, err
		}
		b := body{content, *cmp.Or(c.Shared, &old.Shared), old.Owner}
		switch {
		case !b.Shared && u.ID == "":
			return row, query.Invalid("shared", "a private %s needs a login of your own, and you have none here; share it", b.Kind)
		case !b.Shared && !old.Own:
			return row, query.Invalid("shared", "only its maker can make this %s private; save a copy", b.Kind)
		}
		text, _ := json.Marshal(b) // it has only text and booleans
		row.Version, row.Time, row.Format, row.Body = row.Version+1, now.Truncate(time.Second), format, string(text)
		return row, checkRoom(rows, row, content, u)
	})
	if err != nil {
		return nil, err
	}
	saved, _ := row.view(u)
	return &saved, nil
}

// newRow takes a free slot, or else one past the last.
func newRow(rows []Row, u access.User) (Row, View) {
	row := Row{ID: strings.ToLower(rand.Text()[:12]), Owner: u.ID}
	for _, r := range rows {
		if r.ID == "" {
			row.Slot, row.Version = r.Slot, r.Version
			break
		}
		row.Slot = max(row.Slot, r.Slot+1)
	}
	v := View{Own: true, Owner: u.Name, Shared: u.ID == ""}
	if u.Visiting { // a tenant learns no operator's name
		v.Owner = "the network's operator"
	}
	return row, v
}

// checkRoom refuses a row that passes a limit, or has the name of another that the user made.
func checkRoom(rows []Row, row Row, c Content, u access.User) error {
	others := slices.DeleteFunc(slices.Clone(rows), func(r Row) bool { return r.ID == "" || r.Slot == row.Slot })
	if err := tenantLimit.check(others, row); err != nil {
		return err
	}
	others = slices.DeleteFunc(others, func(r Row) bool { return r.Owner != row.Owner })
	for _, r := range others {
		if v, visible := r.view(u); visible && v.Kind == c.Kind && strings.EqualFold(v.Name, c.Name) {
			return query.Invalid("name", "there is a %s named %q already; choose another name, or change that one", c.Kind, v.Name)
		}
	}
	return ownerLimit.check(others, row)
}

func (l limit) check(others []Row, row Row) error {
	size := len(row.Body)
	for _, r := range others {
		size += len(r.Body)
	}
	if len(others) >= l.count || size > l.bytes {
		return query.Invalid("name", "%s reached the limit of %d views and dashboards, or %d MiB; delete some first", l.whose, l.count, l.bytes>>20)
	}
	return nil
}

// Delete removes a view, and returns it as it was.
func (l Library) Delete(ctx context.Context, u access.User, t Target, now time.Time) (*View, error) {
	var old View
	err := l.Store.SaveView(ctx, u.Tenant, func(rows []Row) (row Row, err error) {
		row, old, err = t.find(rows, u)
		return Row{Slot: row.Slot, Version: row.Version + 1, Time: now, Format: format}, err
	})
	return &old, err
}
