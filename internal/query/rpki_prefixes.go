package query

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weirflow/weir/internal/listset"
	"github.com/weirflow/weir/internal/output"
	"github.com/weirflow/weir/internal/rpki"
	"github.com/weirflow/weir/schemas"
)

// VRPSource is a Database that also has the history of the RPKI, which is in Kafka.
type VRPSource interface {
	VRPs(context.Context) (*rpki.Table, error)
}

// readVRPs returns them with the moment whose set judges the routes of a time.
func (j *job) readVRPs(ctx context.Context, of time.Time) (vrps *rpki.Table, at schemas.Timestamp, err error) {
	vrps, at = new(rpki.History).Table(), schemas.At(of)
	if source, ok := j.Database.(VRPSource); ok {
		if vrps, err = source.VRPs(ctx); err != nil {
			return nil, 0, err
		}
	}
	if start := vrps.ForImport(at); start != at {
		j.note("The RPKI data starts later, at %s UTC, so its first set is used.", start.Time().UTC().Format(time.DateTime))
		at = start
	}
	return vrps, at, nil
}

// InvalidQuestion asks which of our own and our customers' prefixes were invalid at a time.
type InvalidQuestion struct {
	At    time.Time
	Limit int64
}

// InvalidPrefix is a prefix and an origin that no VRP allows.
type InvalidPrefix struct {
	Prefix   netip.Prefix `json:"prefix"`
	Origin   Cell         `json:"origin_as"`
	Owner    string       `json:"owner" enum:"own,customer"`
	Name     string       `json:"name" doc:"Of the customer, or of the network."`
	State    string       `json:"rpki" enum:"invalid,invalid_covered" doc:"invalid_covered if a route that is not invalid covers the whole prefix."`
	Cause    string       `json:"cause" enum:"origin,length,as0,as_set" doc:"origin: the VRPs name other ASes. length: it is longer than its AS may announce. as0: they allow no AS. as_set: its path ends in a set."`
	VRPs     []string     `json:"vrps" doc:"Those that cover it."`
	Routers  []string     `json:"routers" doc:"Those that have the route."`
	Rejected bool         `json:"rejected" doc:"True if all of them are known to reject it."`
}

// InvalidPrefixes lists them, first those that nothing covers.
type InvalidPrefixes struct {
	Answer
	Checked int             `json:"checked" doc:"How many pairs of a prefix and an origin were checked."`
	Rows    []InvalidPrefix `json:"rows"`
	Unknown string          `json:"unknown,omitempty" doc:"Why nothing could be checked, if nothing could."`
}

// InvalidPrefixes answers with the invalid routes that we originate, that customers
// send, or that carry traffic within a network with the role own or customer.
func (e *Engine) InvalidPrefixes(ctx context.Context, q InvalidQuestion, now time.Time) (*InvalidPrefixes, error) {
	p := Period{q.At.Unix(), q.At.Unix() + 1}
	j, list := e.begin(p, now), &InvalidPrefixes{}
	vrps, vrpsAt, err := j.readVRPs(ctx, q.At)
	if err != nil {
		return nil, err
	}
	if vrps.InForce(vrpsAt) == 0 {
		list.Unknown = "No RPKI data is known for that time, so which prefixes are invalid is unknown. Give enrich.rpki a server or file, and look at `weir status`."
	} else {
		err = (&prefixCheck{job: j, vrps: vrps, vrpsAt: vrpsAt, at: q.At, period: p}).fill(ctx, list, q.Limit)
	}
	list.Answer = j.Answer
	return list, err
}

type prefixCheck struct {
	*job
	*neighbours
	vrps   *rpki.Table
	vrpsAt schemas.Timestamp
	at     time.Time
	period Period
}

type prefixOrigin struct {
	prefix    netip.Prefix
	origin    uint32
	endsInSet bool
}

// originOf gives our own route the AS of its iBGP neighbour or Loc-RIB.
func originOf(r *heldRoute) prefixOrigin {
	return prefixOrigin{r.prefix, cmp.Or(r.origin, r.PeerAS), r.endsInSet}
}

func (c *prefixCheck) isInvalid(o prefixOrigin) bool {
	return c.vrps.RouteState(o.prefix, o.origin, o.endsInSet, c.vrpsAt) == schemas.RPKIInvalid
}

func (c *prefixCheck) fill(ctx context.Context, list *InvalidPrefixes, limit int64) (err error) {
	if c.neighbours, err = c.readNeighbours(ctx, c.period); err != nil {
		return err
	}
	networks, err := c.readInvalidNetworks(ctx)
	if err != nil {
		return err
	}
	routes, err := c.readHeldRoutes(ctx, fmt.Sprintf("(origin_as IN %s OR %s OR prefix IN %s)",
		c.asList(append(c.ownASes, 0)), c.ofCustomers(c.neighbours), c.params.List("String", slices.Collect(maps.Keys(networks)))), c.period)
	if err != nil {
		return err
	}
	checked, owners := map[prefixOrigin]*InvalidPrefix{}, c.owners()
	for i := range routes {
		r := &routes[i]
		o, row := originOf(r), networks[r.Prefix]
		if customers := owners(r.Change); len(customers) > 0 {
			row.Owner, row.Name = "customer", customers[0].name
		} else if r.origin == 0 || slices.Contains(c.ownASes, r.origin) {
			row.Owner = "own"
		}
		if row.Owner == "" || !r.heldAt(c.at) {
			continue
		}
		if checked[o] == nil {
			row.Rejected, checked[o] = true, &row
		}
		found := checked[o]
		found.Routers, found.Rejected = listset.Add(found.Routers, cmp.Or(r.RouterName, r.Router, "MRT")), found.Rejected && r.rejected
	}
	for o, row := range checked {
		if c.isInvalid(o) {
			list.Rows = append(list.Rows, c.describe(o, *row))
		}
	}
	if list.Checked = len(checked); len(checked) == 0 {
		list.Unknown = "No route of our own or of a customer is known at that time. Routers must send their routes, and customers' interfaces need the connectivity customer."
	} else if len(c.customers) == 0 {
		c.note("No interface has the connectivity customer, so the routes that customers send were not checked.")
	}
	return c.order(ctx, list, limit)
}

// readInvalidNetworks returns the invalid routes of the last hour's flows within our own and our customers' networks.
func (c *prefixCheck) readInvalidNetworks(ctx context.Context) (map[string]InvalidPrefix, error) {
	var parts []string
	for _, end := range []string{"src", "dst"} {
		parts = append(parts, fmt.Sprintf("SELECT DISTINCT %[1]s_prefix, CAST(lower(%[1]s_net_role) AS String), CAST(if(%[1]s_net_tenant != '', %[1]s_net_tenant, %[1]s_net_name) AS String) FROM flows "+
			"WHERE %[2]s AND %[1]s_rpki IN ('invalid', 'invalid_covered') AND lower(%[1]s_net_role) IN ('own', 'customer')", end, c.during(withHourBefore(c.period))))
	}
	found := map[string]InvalidPrefix{}
	var prefix string
	var row InvalidPrefix
	return found, c.lookUp(ctx, union(parts), func() { found[prefix] = row }, &prefix, &row.Owner, &row.Name)
}

func (c *prefixCheck) describe(o prefixOrigin, row InvalidPrefix) InvalidPrefix {
	row.Prefix, row.Origin.Value, row.State, row.Cause = o.prefix, fmt.Sprint(o.origin), schemas.RPKIInvalid.String(), "as0"
	for _, v := range c.vrps.Covering(o.prefix, c.vrpsAt) {
		switch row.VRPs = append(row.VRPs, v.String()); {
		case v.AS == 0:
		case o.endsInSet:
			row.Cause = "as_set"
		case v.AS == o.origin:
			row.Cause = "length"
		case row.Cause == "as0":
			row.Cause = "origin"
		}
	}
	slices.Sort(row.Routers)
	return row
}

// order marks the prefixes that another route covers, and keeps the most urgent.
func (c *prefixCheck) order(ctx context.Context, list *InvalidPrefixes, limit int64) error {
	if len(list.Rows) == 0 {
		return nil
	}
	covers := map[string]bool{}
	for _, row := range list.Rows {
		for _, prefix := range coveringPrefixes(row.Prefix) {
			covers[prefix] = false
		}
	}
	routes, err := c.readHeldRoutes(ctx, "prefix IN "+c.params.List("String", slices.Collect(maps.Keys(covers))), c.period)
	for i := range routes {
		if r := &routes[i]; r.heldAt(c.at) && !r.rejected && !c.isInvalid(originOf(r)) {
			covers[r.Prefix] = true
		}
	}
	for i, row := range list.Rows {
		if slices.ContainsFunc(coveringPrefixes(row.Prefix), func(prefix string) bool { return covers[prefix] }) {
			list.Rows[i].State = schemas.RPKIInvalidCovered.String()
		}
	}
	slices.SortFunc(list.Rows, func(a, b InvalidPrefix) int {
		return cmp.Or(cmp.Compare(a.State, b.State), cmp.Compare(isInternal(a.Prefix), isInternal(b.Prefix)), a.Prefix.Compare(b.Prefix), cmp.Compare(a.Origin.Value, b.Origin.Value))
	})
	list.Rows = cutToLimit(c.job, list.Rows, limit)
	var cells []namedCell
	for i := range list.Rows {
		cells = append(cells, namedCell{"dst_as", &list.Rows[i].Origin})
	}
	c.name(ctx, cells)
	return err
}

// isInternal is 1 for a prefix that is too long for other networks to accept anyway.
func isInternal(p netip.Prefix) int {
	if p.Bits() > 48 || p.Addr().Is4() && p.Bits() > 24 {
		return 1
	}
	return 0
}

// Table returns the answer as rows.
func (list *InvalidPrefixes) Table() *Table {
	t := &Table{Columns: strings.Fields("prefix origin_as owner name rpki cause vrps routers rejected"), Notes: slices.Clip(list.Notes)}
	t.Notes = append(t.Notes, cmp.Or(list.Unknown, fmt.Sprintf("%d of our own and our customers' prefixes were checked.", list.Checked)))
	for _, r := range list.Rows {
		t.add(r.Prefix, r.Origin.Value, r.Owner, r.Name, r.State, r.Cause, output.Shown{Value: r.VRPs, Text: strings.Join(r.VRPs, ", ")},
			output.Shown{Value: r.Routers, Text: strings.Join(r.Routers, " ")}, r.Rejected)
	}
	return t
}
