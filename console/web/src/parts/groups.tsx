// Tables whose rows are groups of traffic.

import { growth, percent } from "../format";
import { colour } from "../theme";
import type { Graph, Group, Line, Series, Share, Top } from "../types";
import { both, href, type Params } from "../view";
import { Link } from "./Link";
import { type Field, Table } from "./Table";
import { Bar, Rate, Swatch, Value } from "./values";

/** Explore's view of one group alone. */
function narrowed(params: Params, group: Group, more: Params = {}): string {
  return href("explore", { ...params, filter: both(params.filter, group.filter), ...more });
}

export function GroupLink({ group, column, params }: { group: Group; column: number; params: Params }) {
  const cell = group.key[column];
  if (!cell) return column === 0 ? (group.other ? "Other" : "Total") : null;
  if (column > 0) return <Value cell={cell} />;
  return (
    <Link to={narrowed(params, group)} title={`Filter on ${group.filter}`}>
      <Value cell={cell} />
    </Link>
  );
}

function keyFields<T extends Group>(by: string[], params: Params, swatches: number): Field<T>[] {
  return (by.length > 0 ? by : ["Traffic"]).map((title, column) => ({
    title,
    cell: (row, i) => (
      <>
        {column === 0 && i < swatches && <Swatch colour={colour(i, row)} />}
        <GroupLink group={row} column={column} params={params} />
      </>
    ),
  }));
}

function drillField<T extends Group>(params: Params): Field<T> {
  return {
    title: "Drill down",
    kind: "number",
    cell: (row) => row.filter && <Link to={narrowed(params, row, { chart: "flows" })}>Flows</Link>,
  };
}

interface StatisticsProps {
  series: Series;
  graph: Graph;
  previous?: Graph;
  params: Params;
}

export function Statistics({ series, graph, previous, params }: StatisticsProps) {
  const withTotal = (g: Graph) => (series.by.length > 0 ? [...g.rows, g.total] : g.rows);
  const figure = (title: string, name: "min" | "avg" | "max" | "p95"): Field<Line> => ({
    title,
    kind: "number",
    cell: (row) => <Rate value={row[name]} unit={series.unit} />,
  });
  const fields = [
    ...keyFields<Line>(graph.by, params, graph.rows.length),
    figure("Minimum", "min"),
    figure("Average", "avg"),
    figure("Maximum", "max"),
    figure("95th percentile", "p95"),
  ];
  if (previous) {
    const earlier = (i: number) => withTotal(previous)[i]?.avg ?? 0;
    fields.push(
      { title: "Earlier average", kind: "number", cell: (_, i) => <Rate value={earlier(i)} unit={series.unit} /> },
      { title: "Change", kind: "number", cell: (row, i) => growth(row.avg, earlier(i)) },
    );
  }
  return (
    <Table
      fields={graph === series.forward ? [...fields, drillField(params)] : fields}
      rows={withTotal(graph)}
      rowClass={(row) => (row === graph.total ? "total" : undefined)}
      clickable
    />
  );
}

export function Shares({ top, params }: { top: Top; params: Params }) {
  const fields: Field<Share>[] = [
    ...keyFields<Share>(top.by, params, 0),
    { title: "Average", kind: "number", cell: (row) => <Rate value={row.avg} unit={top.unit} /> },
    { title: "Share", kind: "number", cell: (row) => percent(row.avg, top.total) },
    drillField(params),
  ];
  return <Table fields={fields} rows={top.rows} clickable />;
}

export function Ranking({ top, params }: { top: Top; params: Params }) {
  return (
    <ol class="ranking">
      {top.rows.map((row) => (
        <li key={row.filter} class={row.other ? "other" : undefined}>
          <span class="label">
            <GroupLink group={row} column={0} params={params} />
          </span>
          <Rate value={row.avg} unit={top.unit} />
          <span class="muted">{percent(row.avg, top.total)}</span>
          <Bar part={row.avg} whole={top.total} />
        </li>
      ))}
    </ol>
  );
}
