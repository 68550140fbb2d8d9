import { useQuery } from "../api";
import { count, moment, percent, period } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Filter } from "../parts/Filter";
import { Choice, Limit, type Options } from "../parts/fields";
import { Link } from "../parts/Link";
import { Range } from "../parts/Range";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import { Rate, Value } from "../parts/values";
import type { Spoofed } from "../types";
import { both, href, type Params } from "../view";

const groupings: Options = [
  ["port", "Each port"],
  ["source", "Each source"],
];

const reasons: Record<Spoofed["reason"], [text: string, hint: string]> = {
  uncovered: ["not the customer's", "Neither its BGP routes nor its networks cover the source"],
  own: ["ours, from outside", "The source is in a route or network of your own"],
  reserved: ["reserved", "The source is not for use on the Internet"],
  unverified: ["unverified", "No route or network of this customer is known"],
};

const sourcesShown = 3;

function fields(params: Params): Field<Spoofed>[] {
  const { from, to } = params;
  const closer = (r: Spoofed) =>
    params.by === "source"
      ? href("explore", { from, to, filter: `${r.filter} and src_addr = ${r.sources[0]}`, by: "dst_addr,dst_port" })
      : href("spoofing", { ...params, by: "source", filter: both(params.filter, r.filter) });
  const more = (r: Spoofed) => r.source_count - Math.min(r.sources.length, sourcesShown);
  return [
    {
      title: "From",
      cell: (r) => (
        <Link to={closer(r)}>
          <Value cell={{ value: r.provider, name: r.connectivity }} />
        </Link>
      ),
    },
    { title: "Port", cell: (r) => `${r.exporter_name || r.exporter} ${r.in_if_name || r.in_if}` },
    {
      title: "Source is",
      cell: (r) => (
        <span class={r.reason === "unverified" ? "badge" : "badge bad"} title={reasons[r.reason][1]}>
          {reasons[r.reason][0]}
        </span>
      ),
    },
    {
      title: "Sources",
      kind: "prose",
      cell: (r) => (
        <>
          <span class="mono">{r.sources.slice(0, sourcesShown).join(" ")}</span>
          {more(r) > 0 && <span class="muted"> and {count(more(r))} more</span>}
        </>
      ),
    },
    { title: "Packets", hint: "On average", kind: "number", cell: (r) => <Rate value={r.pps} unit="packets" /> },
    { title: "Bits", hint: "On average", kind: "number", cell: (r) => <Rate value={r.bps} /> },
    {
      title: "Dropped",
      hint: "By the router, as far as it says",
      kind: "number",
      cell: (r) => (r.dropped_packets > 0 ? percent(r.dropped_packets, r.packets) : "–"),
    },
    { title: "Last seen", zoned: true, cell: (r) => moment(r.last) },
  ];
}

export function SpoofingPage({ params: given }: { params: Params }) {
  const { to, filter } = given;
  const params = { from: given.from ?? "1h", to, filter, by: given.by ?? "port", limit: given.limit ?? "20" };
  const spoofing = useQuery("spoofing", params);
  const { data } = spoofing;
  return (
    <>
      <div class="controls">
        <Range params={params} shown={data} />
        <Choice name="by" label="A row for" params={params} options={groupings} />
        <Limit params={params} />
        <Filter value={filter} failure={spoofing.failure} />
      </div>
      <Card id="spoofing" title="Sources that do not belong on their port" aside={data && period(data.from, data.to)}>
        <Notes notes={data?.notes} />
        <Loaded query={spoofing}>
          {(answer) =>
            answer.rows.length > 0 ? (
              <Table fields={fields(params)} rows={answer.rows} clickable />
            ) : (
              <Empty title={answer.unknown ? "Unknown" : "No spoofed traffic was sampled"}>
                {answer.unknown ??
                  "Customers sent only from their own routes and networks, and nothing came from outside with your own or a reserved source."}
              </Empty>
            )
          }
        </Loaded>
        {data && <Source answer={data} endpoint="spoofing" params={params} />}
      </Card>
    </>
  );
}
