import { useQuery } from "../api";
import { iso, moment, period } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Filter } from "../parts/Filter";
import { Limit, type Options, Segments, Text } from "../parts/fields";
import { GroupLink } from "../parts/groups";
import { Link } from "../parts/Link";
import { Range } from "../parts/Range";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import { Bar, Path, Rate } from "../parts/values";
import type { Move, Moved, Way } from "../types";
import { href, type Params } from "../view";
import { zoned } from "../zone";

const groupings: Options = [
  ["prefix", "Prefixes"],
  ["as", "ASes"],
];

/** The Routes page for a flow that went one of a move's ways. */
function routes(move: Move, way: Way, more: Params): string {
  const vrf = move.vrf.startsWith("#") ? undefined : move.vrf; // routers do not know a VRF by its number
  const { exporter_address: exporter, site, next_hop, prefix: address } = way;
  return href("routes", { address, exporter, site, next_hop, vrf, ...more });
}

function Exit({ way, to }: { way: Way; to: string }) {
  const exit = `${way.exporter} ${way.interface}`;
  return (
    <>
      <div>
        {way.prefix ? (
          <Link to={to} title="Show this router's routes at the end of that period">
            {exit}
          </Link>
        ) : (
          exit
        )}
      </div>
      <span class="muted">{way.provider}</span> <Path path={way.as_path} />
    </>
  );
}

function Cause({ move, span }: { move: Move; span: Params }) {
  const { cause } = move;
  if (!cause) return <span class="muted">No route change found. The cause may be the IGP, or load sharing.</span>;
  const at = iso(Date.parse(cause.time) + 1000);
  const lost = cause.action !== "announce";
  const way = lost && move.old.exporter_address !== move.new.exporter_address ? move.old : move.new;
  const next_hop = way === move.new ? way.next_hop : undefined;
  return (
    <>
      <Link to={routes(move, way, { ...span, address: cause.prefix || way.prefix, at, next_hop })}>
        {moment(cause.time)}
      </Link>
      <div>{cause.summary}</div>
    </>
  );
}

function fields(moved: Moved, params: Params): Field<Move>[] {
  const span = { from: moved.before_from, to: moved.to };
  const graph = { ...span, filter: params.filter, count: "leaving", by: "exporter,out_if_name,dst_as_path" };
  return [
    {
      title: "Destination",
      cell: (move) => (
        <>
          <GroupLink group={move} column={0} params={graph} /> {move.vrf && <span class="badge">VRF {move.vrf}</span>}
        </>
      ),
    },
    {
      title: "Moved",
      kind: "number",
      hint: "Traffic that now takes another exit or AS path",
      cell: (move) => (
        <>
          <Rate value={move.moved} />
          <Bar part={move.moved} whole={moved.moves[0]?.moved ?? 0} />
        </>
      ),
    },
    { title: "Before", kind: "number", cell: (move) => <Rate value={move.before} /> },
    { title: "After", kind: "number", cell: (move) => <Rate value={move.after} /> },
    {
      title: "Old exit and path",
      kind: "prose",
      cell: (move) => <Exit way={move.old} to={routes(move, move.old, { ...span, at: moved.before_to })} />,
    },
    {
      title: "New exit and path",
      kind: "prose",
      cell: (move) => <Exit way={move.new} to={routes(move, move.new, { ...span, at: moved.to })} />,
    },
    { title: "Why", kind: "prose", cell: (move) => <Cause move={move} span={span} /> },
  ];
}

export function MovedPage({ params: given }: { params: Params }) {
  const { from = "1h", to, before_from, before_to, filter, by, limit = "20" } = given;
  const params = { from, to, before_from, before_to, filter, by: by ?? "prefix", limit };
  const moved = useQuery("moved", params);
  const { data } = moved;
  return (
    <>
      <div class="controls">
        <Range params={params} shown={data} />
        <Text name="before_from" label={zoned("Compare with, from")} params={params} placeholder="the period before" />
        <Text name="before_to" label={zoned("To")} params={params} placeholder="as long again" />
        <Segments name="by" label="Show" params={params} options={groupings} />
        <Limit params={params} />
        <Filter value={filter} failure={moved.failure} />
      </div>
      <Card
        id="moves"
        title="Traffic that changed exit or AS path"
        aside={data && `${period(data.from, data.to)}, against ${period(data.before_from, data.before_to)}`}
      >
        <Notes notes={data?.notes} />
        <Loaded query={moved}>
          {(answer) =>
            answer.moves.length > 0 ? (
              <Table fields={fields(answer, params)} rows={answer.moves} clickable />
            ) : answer.unknown ? (
              <Empty title="These periods cannot be compared">{answer.unknown}</Empty>
            ) : (
              <Empty title="Nothing moved between these periods">
                Choose a time after the event, and compare it with one before.
              </Empty>
            )
          }
        </Loaded>
        {data && (
          <Source
            answer={data}
            endpoint="moved"
            params={{ ...params, before_from: data.before_from, before_to: data.before_to }}
          />
        )}
      </Card>
    </>
  );
}
