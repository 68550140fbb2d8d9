// A page of single flows.

import { count, countOf, exactMoment } from "../format";
import type { FlowList } from "../types";
import { useUser } from "../user";
import { href, type Params } from "../view";
import { zone } from "../zone";
import { Empty, NoTraffic } from "./Card";
import { groupColumns } from "./GroupBy";
import { Link } from "./Link";
import { type Field, Table } from "./Table";

type Flow = Record<string, string | undefined>;

/** They are there for the link to a flow's route, and shown only if asked for. */
const routeColumns = ["site", "next_hop", "in_vrf_name", "out_vrf_name"];
const timeColumns = ["time", "flow_start", "flow_end"];

/** The API writes a flow's times in UTC, with no offset. */
const instant = (time: string | undefined) => time && `${time.replace(" ", "T")}Z`;
const local = (time: string | undefined) => time && exactMoment(instant(time) ?? "");

/** A time by the exporter's clock, without its date if the flow was received on that day. */
function reported(title: string, column: string): Field<Flow> {
  return {
    title,
    hint: `${column}, by the exporter's clock`,
    cell: (flow) =>
      local(flow[column])?.replace(local(flow.time)?.slice(0, 11) ?? "", "") || <span class="muted">unknown</span>,
  };
}

function routeLink(flow: Flow, { from, to }: FlowList) {
  const { dst_addr: address, exporter, site, next_hop } = flow;
  const at = instant(flow.time);
  const vrf = flow.out_vrf_name || flow.in_vrf_name;
  return (
    <Link to={href("routes", { address, at, exporter, site, next_hop, vrf, from, to })} title="Show its route">
      {address}
    </Link>
  );
}

/** The other pages keep this one's range, since a range that follows the present would slide past them. */
function Pager({ flows, params }: { flows: FlowList; params: Params }) {
  const { from, to, offset, rows, total, newer, older } = flows;
  const link = (text: string, exists: unknown, page?: string) =>
    exists ? (
      <Link to={href("explore", { ...params, from, to, page })}>{text}</Link>
    ) : (
      <span class="muted">{text}</span>
    );
  return (
    <p class="pager">
      <span>
        {rows.length > 0 && `${count(offset + 1)} to ${count(offset + rows.length)} of `}
        {countOf(total, "flow")}
      </span>
      {link("Newest", newer)}
      {link("‹ Newer", newer, newer)}
      {link("Older ›", older, older)}
    </p>
  );
}

export function Flows({ flows, params }: { flows: FlowList; params: Params }) {
  const hasRoutes = useUser().role !== "tenant";
  if (flows.total === 0) return <NoTraffic />;
  const asked = groupColumns(params.by);
  const shown = flows.columns.filter(
    (c) => !timeColumns.includes(c) && (asked.includes(c) || !routeColumns.includes(c)),
  );
  const fields: Field<Flow>[] = [
    { title: "Received", hint: "time", cell: (flow) => local(flow.time) },
    reported("Began", "flow_start"),
    reported("Ended", "flow_end"),
    ...shown.map((title) => ({
      title,
      cell: (flow: Flow) => (title === "dst_addr" && hasRoutes ? routeLink(flow, flows) : flow[title]),
    })),
  ];
  const rows = flows.rows.map((row): Flow => Object.fromEntries(flows.columns.map((column, i) => [column, row[i]])));
  return (
    <>
      <p class="caption">
        The newest come first. Times are in {zone()}. Bytes and packets are as exported, before scaling.
      </p>
      <Pager flows={flows} params={params} />
      {rows.length > 0 ? <Table fields={fields} rows={rows} /> : <Empty title="This page is past the last flow" />}
      <Pager flows={flows} params={params} />
    </>
  );
}
