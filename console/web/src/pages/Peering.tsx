import { roundIfRelative, useQuery } from "../api";
import { percent, period } from "../format";
import { Card, Empty, Loaded, Notes } from "../parts/Card";
import { Filter } from "../parts/Filter";
import { Choice, Limit, type Options } from "../parts/fields";
import { Link } from "../parts/Link";
import { Range } from "../parts/Range";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import { Bar, Rate, Value } from "../parts/values";
import type { Candidate, Peering } from "../types";
import { both, href, type Params } from "../view";

const links: Options = [
  ["transit", "Transit links"],
  ["all", "All links at the edge"],
];

const relations = { "": "", provider: "your provider", neighbour: "already a neighbour" };

/** Explore's view of the larger half of a candidate's traffic. */
function explore(candidate: Candidate, params: Params): string {
  const sent = candidate.sent >= candidate.received;
  const as = sent ? `dst_as_path has ${candidate.as.value}` : `src_as = ${candidate.as.value}`;
  const transit = params.links === "transit" ? `${sent ? "out" : "in"}_if_connectivity = transit` : undefined;
  return href("explore", {
    from: params.from,
    to: params.to,
    filter: both(params.filter, both(transit, as)),
    ...(sent ? { count: "leaving", by: "dst_as_path" } : { by: "exporter,in_if_name" }),
  });
}

function fields(peering: Peering, params: Params): Field<Candidate>[] {
  const figure = (
    title: string,
    hint: string,
    name: "total" | "sent" | "ends_there" | "received",
  ): Field<Candidate> => ({
    title,
    hint,
    kind: "number",
    cell: (c) => <Rate value={c[name]} />,
  });
  return [
    {
      title: "AS",
      cell: (c) => (
        <>
          <Link to={explore(c, params)}>
            <Value cell={c.as} />
          </Link>{" "}
          {c.relation && <span class="badge">{relations[c.relation]}</span>}
        </>
      ),
    },
    figure("Total", "Sent through it, plus received from it", "total"),
    { title: "Share", kind: "number", cell: (c) => percent(c.total, peering.total) },
    { title: "Of all traffic on these links", kind: "wide", cell: (c) => <Bar part={c.total} whole={peering.total} /> },
    figure("Sent through it", "It is anywhere in the AS path", "sent"),
    figure("Ending there", "It is last in the AS path", "ends_there"),
    figure("Received from it", "It is the source AS", "received"),
  ];
}

export function PeeringPage({ params: given }: { params: Params }) {
  const params = {
    from: given.from ?? "24h",
    to: given.to,
    filter: given.filter,
    links: given.links ?? "transit",
    limit: given.limit ?? "20",
  };
  const peering = useQuery("peering", { ...params, round: roundIfRelative(params.from) });
  const { data } = peering;
  return (
    <>
      <div class="controls">
        <Range params={params} shown={data} />
        <Choice name="links" label="Traffic on" params={params} options={links} />
        <Limit params={params} />
        <Filter value={params.filter} failure={peering.failure} />
      </div>
      <Card id="candidates" title="Peering candidates" aside={data && period(data.from, data.to)}>
        <Notes notes={data?.notes} />
        <Loaded query={peering}>
          {(answer) =>
            answer.candidates.length > 0 ? (
              <>
                <p class="caption">
                  These links carry <Rate value={answer.total} /> on average, both ways together. A flow counts for
                  every AS in its path, so shares add up to more than 100%.
                </p>
                <Table
                  fields={fields(answer, params)}
                  rows={answer.candidates}
                  rowClass={(c) => (c.relation === "provider" ? "dim" : undefined)}
                  clickable
                />
              </>
            ) : answer.total === null ? (
              <Empty title="No data for this time range">
                No exporter was heard in it, so its traffic is unknown. Widen the time range, or see on the System page
                which exporters are sending.
              </Empty>
            ) : (
              <Empty title="No transit traffic in this time range">
                Give your transit interfaces the connectivity <code>transit</code> with an interface classifier, or{" "}
                <Link to={href("peering", { ...params, links: "all" })}>rank the traffic on all links</Link>.
              </Empty>
            )
          }
        </Loaded>
        {data && <Source answer={data} endpoint="peering" params={params} />}
      </Card>
    </>
  );
}
