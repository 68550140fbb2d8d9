import { useQuery } from "../api";
import { TimeChart } from "../charts/TimeChart";
import { iso, moment, period } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Text } from "../parts/fields";
import { Statistics } from "../parts/groups";
import { Link } from "../parts/Link";
import { Range } from "../parts/Range";
import { RPKIState } from "../parts/rpki";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import { Path, Value } from "../parts/values";
import type { Change, RouteviewAnswer, RouteviewCandidate, RouteviewWinner } from "../types";
import { both, exporterFilter, href, type Params } from "../view";
import { zone, zoned } from "../zone";

function Peer({ as, address }: { as: number; address: string | undefined }) {
  return (
    <>
      AS{as} <span class="muted">{address}</span>
    </>
  );
}

/** Marks a route that its router may no longer have. */
function Age({ route }: { route: RouteviewCandidate }) {
  if (route.session_ended) return <span class="badge bad">session ended {moment(route.session_ended)}</span>;
  return route.stale ? <span class="badge bad">from an earlier session</span> : null;
}

function winnerFields(params: Params): Field<RouteviewWinner>[] {
  const table = (w: RouteviewWinner) => w.vrf || w.rd || "global";
  const alone = (w: RouteviewWinner) =>
    href("routes", { ...params, ...(params.exporter ? {} : { exporter: w.router, site: w.site }), vrf: table(w) });
  return [
    {
      title: "Router",
      cell: (w) => (
        <Link to={alone(w)} title="Show why this route wins there">
          {w.router_name || w.router || "Exporters with no router"}
        </Link>
      ),
    },
    { title: "VRF", cell: (w) => <Value cell={{ value: table(w), name: w.vrf && w.rd }} /> },
    {
      title: "Prefix",
      cell: (w) => (
        <>
          <span class="value">{w.route.prefix}</span> <Age route={w.route} />{" "}
          {w.route.rpki.startsWith("invalid") && <RPKIState state={w.route.rpki} vrps={w.route.vrps} named />}
        </>
      ),
    },
    { title: "AS path", cell: (w) => <Path path={w.route.as_path} /> },
    { title: "Next hop", cell: (w) => w.route.next_hop },
    {
      title: "Route of",
      hint: "A router that has no route, or only a default, takes another's",
      cell: (w) =>
        w.route.router === w.router && w.route.site === w.site && w.router
          ? "its own"
          : w.route.router_name || w.route.router || "MRT file",
    },
  ];
}

function Verdict({ route, labelled }: { route: RouteviewCandidate; labelled: boolean }) {
  const [first, ...others] = route.chosen_for;
  return (
    <div class="verdict">
      {route.chosen && <span class="badge good">chosen</span>}
      {route.rejected && <span class="badge bad">rejected</span>}
      {route.rpki && <RPKIState state={route.rpki} vrps={route.vrps} named />}
      <Age route={route} /> {labelled && first && `for ${first}${others.length ? ` and ${others.length} more` : ""}: `}
      {route.reason.replace(/^rejected: /, "")}
    </div>
  );
}

const routeFields = (labelled: boolean): Field<RouteviewCandidate>[] => [
  { title: "Prefix", cell: (r) => <span class="value">{[r.rd, r.prefix].filter(Boolean).join(" ")}</span> },
  { title: "Verdict", kind: "prose", cell: (r) => <Verdict route={r} labelled={labelled} /> },
  { title: "AS path", cell: (r) => <Path path={r.as_path} /> },
  { title: "Router", cell: (r) => r.router_name || r.router || "MRT file" },
  { title: "Peer", cell: (r) => <Peer as={r.peer_as} address={r.peer_addr} /> },
  { title: "Table", cell: (r) => r.rib },
  { title: "Next hop", cell: (r) => r.next_hop },
  { title: "Local pref", kind: "number", cell: (r) => r.local_pref },
  { title: "MED", kind: "number", cell: (r) => r.med },
  { title: "Communities", kind: "prose", cell: (r) => [...r.communities, ...r.large_communities].join(" ") },
];

function Details({ change }: { change: Change }) {
  if (change.implied) return <span class="muted">not sent again after BMP reconnected</span>;
  if (change.replaces && change.differences.length === 0) return <span class="muted">the same again</span>;
  return (
    <>
      {change.differences.map((d) => (
        <div key={d.attribute}>
          {d.attribute}: <span class="mono">{d.old || "none"}</span> → <span class="mono">{d.new || "none"}</span>
        </div>
      ))}
    </>
  );
}

function changeFields(params: Params): Field<Change>[] {
  const justAfter = (c: Change) => href("routes", { ...params, at: iso(Date.parse(c.time) + 1000) });
  const lost = (c: Change) => c.action === "withdraw" || c.action === "peer_down";
  return [
    {
      title: "Time",
      zoned: true,
      cell: (c) => (
        <Link to={justAfter(c)} title="Show the routes just after this">
          {moment(c.time)}
        </Link>
      ),
    },
    {
      title: "Change",
      cell: (c) => <span class={`badge ${lost(c) ? "bad" : "good"}`}>{c.action.replace("_", " ")}</span>,
    },
    { title: "Prefix", cell: (c) => [c.vrf || c.rd, c.prefix].filter(Boolean).join(" ") },
    { title: "What changed", kind: "prose", cell: (c) => <Details change={c} /> },
    { title: "AS path", cell: (c) => <Path path={c.as_path} /> },
    { title: "Router", cell: (c) => c.router_name || c.router },
    { title: "Peer", cell: (c) => <Peer as={c.peer_as} address={c.peer} /> },
    { title: "Table", cell: (c) => c.rib },
    { title: "Next hop", cell: (c) => c.next_hop },
  ];
}

function Start({ params }: { params: Params }) {
  const busiest = useQuery("top", { from: "15m", by: "dst_prefix", limit: "8" }).data?.rows ?? [];
  const prefixes = busiest.flatMap((row) => row.key[0]?.value || []);
  return (
    <Card id="routes" title="Looking glass">
      <Empty title="Type an address and press Enter">
        You get every route that covered it at the time you choose, why one wins, and its route changes drawn on its
        traffic. {prefixes.length > 0 && "Or pick one of the busiest prefixes:"}
        <span class="examples">
          {prefixes.map((address) => (
            <Link key={address} to={href("routes", { ...params, address })}>
              {address}
            </Link>
          ))}
        </span>
      </Empty>
    </Card>
  );
}

/** A distinguisher ends in a colon and a number. */
function vrfParam(vrf: string | undefined): Params {
  return /^[\d.]+:\d+$/.test(vrf?.trim() ?? "") ? { rd: vrf } : { vrf };
}

/** The changes that bear on the exporter and the VRF that were asked about. */
function relevant(changes: Change[], answer: RouteviewAnswer | undefined, vrf: string | undefined): Change[] {
  if (!answer) return changes;
  const routers = [answer.router, ...answer.winners.map((w) => w.route.router ?? "")];
  const onRouter = (c: Change) => !answer.router || routers.includes(c.router);
  const [winner] = answer.winners;
  const vpnPeers = new Set([
    ...changes.filter((c) => c.prefix && c.rd).map((c) => `${c.router} ${c.peer}`),
    ...answer.candidates.filter((r) => r.rd).map((r) => `${r.router} ${r.peer_addr}`),
  ]);
  const inTable = (c: Change) => {
    if (!vrf || !winner) return true;
    if (!c.prefix && !c.rd && winner.rd) return vpnPeers.has(`${c.router} ${c.peer}`);
    return winner.rd ? !!c.rd && (!c.vrf || c.vrf === winner.vrf) : !c.rd;
  };
  return changes.filter((c) => onRouter(c) && inTable(c));
}

/** Selects the flows to a prefix, without those that are known to be of another exporter or VRF. */
function trafficFilter(prefix: string | undefined, answer: RouteviewAnswer | undefined, vrf?: string): string {
  let filter = `dst_addr in ${prefix}`;
  if (answer?.exporter) filter = both(filter, exporterFilter(answer.exporter, answer.site));
  const name = vrf && answer?.winners[0]?.vrf;
  if (!name) return filter;
  const quoted = JSON.stringify(name);
  return `${filter} and (out_vrf_name = ${quoted} or in_vrf_name = ${quoted} or out_vrf_name = "" and in_vrf_name = "")`;
}

function matchNotes(answer: RouteviewAnswer | undefined): string[] {
  if (!answer?.exporter || answer.match) return answer?.notes ?? [];
  return [
    "This exporter matches no router, so its flows take the best route of any. See rib.aliases.",
    ...answer.notes,
  ];
}

export function RoutesPage({ params: given }: { params: Params }) {
  const params: Params = { from: "24h", ...given };
  const { address, at, exporter, vrf, next_hop, from, to } = params;
  const site = exporter && params.site;
  const routes = useQuery("routes", address ? { address, at, exporter, site, next_hop, ...vrfParam(vrf) } : undefined);
  const changes = useQuery("route-changes", address && !routes.failure?.parameter ? { address, from, to } : undefined);
  const shownChanges = relevant(changes.data?.changes ?? [], routes.data, vrf);
  const routerOf = (w: RouteviewWinner) => w.router_name || w.router || "";
  const winners = [...(routes.data?.winners ?? [])].sort((a, b) => routerOf(a).localeCompare(routerOf(b)));
  const length = (prefix: string) => Number(prefix.split("/")[1]);
  const [longest] = winners.map((w) => w.route.prefix).sort((a, b) => length(b) - length(a));
  const labelled = winners.length > 1 || (!vrf && !!winners[0]?.rd);
  // With no route at that time, the prefix that changed last stands in.
  const prefix = longest ?? routes.data?.candidates[0]?.prefix ?? shownChanges.find((c) => c.prefix)?.prefix ?? address;
  const ready = !!changes.data && !changes.loading && !routes.loading;
  const traffic = {
    from,
    to,
    filter: trafficFilter(prefix, routes.data, vrf),
    by: "exporter,out_if_name,dst_as_path",
    count: exporter ? undefined : "leaving", // a router's exit may be a link to another
  };
  const series = useQuery("series", ready ? traffic : undefined);
  return (
    <>
      <div class="controls">
        <Text name="address" label="Address or prefix" params={params} placeholder="192.0.2.1" />
        <Text name="at" label={zoned("Routes as of")} params={params} placeholder="now" />
        <Text name="exporter" label="Exporter (name or address)" params={params} placeholder="each" />
        {site && <Text name="site" label="At site" params={params} placeholder="any" />}
        <Text name="vrf" label="In VRF (name or RD)" params={params} placeholder="each" />
        <Text name="next_hop" label="With next hop" params={params} placeholder="any" />
        <Range params={params} shown={changes.data} />
      </div>
      {!address && <Start params={params} />}
      {labelled && (
        <Card id="winners" title="Each router's choice">
          <Loaded query={routes}>{() => <Table fields={winnerFields(params)} rows={winners} clickable />}</Loaded>
        </Card>
      )}
      {address && (
        <Card
          id="routes"
          title={`Routes to ${address}`}
          aside={routes.data && `as of ${moment(routes.data.at)} ${zone()}`}
        >
          <Notes notes={matchNotes(routes.data)} />
          <Loaded query={routes}>
            {(data) =>
              data.candidates.length > 0 ? (
                <Table fields={routeFields(labelled)} rows={data.candidates} />
              ) : (
                <Empty title="No route covered this address then">
                  Try another time, or check on the System page that a router sends BMP.
                </Empty>
              )
            }
          </Loaded>
        </Card>
      )}
      {changes.data && (
        <Card id="traffic" title={`Traffic to ${prefix}, by exit`} aside={period(changes.data.from, changes.data.to)}>
          <Notes notes={series.data?.notes} />
          <Loaded query={ready ? series : { loading: true }}>
            {(data) =>
              data.forward.total.avg ? (
                <>
                  <TimeChart series={data} stacked changes={shownChanges} size="short" />
                  <p class="caption">Red dashed lines are route changes. Drag across the graph to zoom.</p>
                  <Statistics series={data} graph={data.forward} params={traffic} />
                  <Source answer={data} endpoint="series" params={traffic} />
                </>
              ) : (
                <Empty title={data.forward.total.avg === null ? "Its traffic is unknown" : "No traffic left for it"}>
                  Widen the time range.
                </Empty>
              )
            }
          </Loaded>
        </Card>
      )}
      {address && !routes.failure?.parameter && changes.failure?.parameter !== "address" && (
        <Card id="changes" title="Route changes">
          <Notes notes={changes.data?.notes} />
          <Loaded query={changes}>
            {() =>
              shownChanges.length > 0 ? (
                <Table fields={changeFields(params)} rows={shownChanges} clickable />
              ) : (
                <Empty title="No route changed in this time range">Widen it to look further back.</Empty>
              )
            }
          </Loaded>
          {changes.data && <Source answer={changes.data} endpoint="route-changes" params={{ address }} />}
        </Card>
      )}
    </>
  );
}
