import { useQuery } from "../api";
import { TimeChart } from "../charts/TimeChart";
import { iso, moment, period } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Text } from "../parts/fields";
import { Statistics } from "../parts/groups";
import { Link } from "../parts/Link";
import { Range } from "../parts/Range";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import { Path } from "../parts/values";
import type { Change, RouteviewCandidate } from "../types";
import { href, type Params } from "../view";

function Peer({ as, address }: { as: number; address: string | undefined }) {
  return (
    <>
      AS{as} <span class="muted">{address}</span>
    </>
  );
}

const routeFields: Field<RouteviewCandidate>[] = [
  { title: "Prefix", cell: (r) => <span class="value">{[r.rd, r.prefix].filter(Boolean).join(" ")}</span> },
  {
    title: "Verdict",
    kind: "prose",
    cell: (r) => (
      <>
        {r.chosen && <span class="badge good">chosen</span>}
        {r.rejected && <span class="badge bad">rejected</span>} {r.reason.replace(/^rejected: /, "")}
      </>
    ),
  },
  { title: "AS path", cell: (r) => <Path path={r.as_path} /> },
  { title: "Router", cell: (r) => r.router_name || r.router || "MRT file" },
  { title: "Peer", cell: (r) => <Peer as={r.peer_as} address={r.peer_addr} /> },
  { title: "Table", cell: (r) => r.rib },
  { title: "Next hop", cell: (r) => r.next_hop },
  { title: "Local pref", kind: "number", cell: (r) => r.local_pref },
  { title: "MED", kind: "number", cell: (r) => r.med },
  { title: "Communities", kind: "prose", cell: (r) => [...r.communities, ...r.large_communities].join(" ") },
];

function changeFields(params: Params): Field<Change>[] {
  const justAfter = (c: Change) => href("routes", { ...params, at: iso(Date.parse(c.time) + 1000) });
  const lost = (c: Change) => c.action === "withdraw" || c.action === "peer_down";
  return [
    {
      title: "Time (UTC)",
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
    { title: "Prefix", cell: (c) => c.prefix },
    { title: "AS path", cell: (c) => <Path path={c.as_path} /> },
    { title: "Router", cell: (c) => c.router },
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

export function RoutesPage({ params: given }: { params: Params }) {
  const params: Params = { from: "24h", ...given };
  const { address, at, exporter, vrf, from, to } = params;
  const routes = useQuery("routes", address ? { address, at, exporter, ...vrfParam(vrf) } : undefined);
  const changes = useQuery("route-changes", address ? { address, from, to } : undefined);
  // With no route at that time, the prefix that changed last stands in.
  const prefix = routes.data?.candidates[0]?.prefix ?? changes.data?.changes[0]?.prefix ?? address;
  const ready = !!changes.data && !changes.loading && !routes.loading;
  const traffic = {
    from,
    to,
    filter: `dst_addr in ${prefix}`,
    by: "exporter,out_if_name,dst_as_path",
    count: "leaving",
  };
  const series = useQuery("series", ready ? traffic : undefined);
  return (
    <>
      <div class="controls">
        <Text name="address" label="Address or prefix" params={params} placeholder="192.0.2.1" />
        <Text name="at" label="Routes as of (UTC)" params={params} placeholder="now" />
        <Text name="exporter" label="As seen by exporter" params={params} placeholder="any" />
        <Text name="vrf" label="In VRF (name or RD)" params={params} placeholder="global" />
        <Range params={params} shown={changes.data} />
      </div>
      {!address && <Start params={params} />}
      {address && (
        <Card id="routes" title={`Routes to ${address}`} aside={routes.data && `as of ${moment(routes.data.at)} UTC`}>
          <Loaded query={routes}>
            {(data) =>
              data.candidates.length > 0 ? (
                <Table fields={routeFields} rows={data.candidates} />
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
              data.forward.total.avg > 0 ? (
                <>
                  <TimeChart series={data} stacked changes={changes.data?.changes} size="short" />
                  <p class="caption">Red dashed lines are route changes. Drag across the graph to zoom.</p>
                  <Statistics series={data} graph={data.forward} params={traffic} />
                  <Source answer={data} endpoint="series" params={traffic} />
                </>
              ) : (
                <Empty title="No traffic left for this prefix">Widen the time range.</Empty>
              )
            }
          </Loaded>
        </Card>
      )}
      {address && changes.failure?.parameter !== "address" && (
        <Card id="changes" title="Route changes">
          <Notes notes={changes.data?.notes} />
          <Loaded query={changes}>
            {(data) =>
              data.changes.length > 0 ? (
                <Table fields={changeFields(params)} rows={data.changes} clickable />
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
