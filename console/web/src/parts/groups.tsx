// Tables whose rows are groups of traffic.

import { count, growth, percent, volume } from "../format";
import { colour } from "../theme";
import type { Graph, Group, Line, SankeyColumn, Series, Share, Top, Unit } from "../types";
import { both, href, type Params } from "../view";
import { Link } from "./Link";
import { type Field, Table } from "./Table";
import { Bar, Rate, Swatch, Value } from "./values";

/** Explore's view of one group alone. */
export function narrowed(params: Params, group: Group, more: Params = {}): string {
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
  const figure = (title: string, name: "min" | Series["rank"]): Field<Line> => ({
    title: name === series.rank && name !== "avg" && graph === series.forward ? `${title} ↓` : title,
    kind: "number",
    cell: (row) => <Rate value={row[name]} unit={series.unit} />,
  });
  const fields: Field<Line>[] = [
    ...keyFields<Line>(graph.by, params, graph.rows.length),
    figure("Minimum", "min"),
    figure("Average", "avg"),
    figure("Maximum", "max"),
    figure("95th percentile", "p95"),
    ...(series.rank === "last" ? [figure("Latest", "last")] : []),
    {
      title: "Total",
      kind: "number",
      cell: (row) => <span title={row.volume ? count(row.volume) : undefined}>{volume(row.volume, series.unit)}</span>,
    },
  ];
  if (params.chart === "percent") {
    fields.push({ title: "Share", kind: "number", cell: (row) => percent(row.volume, graph.total.volume) });
  }
  if (previous) {
    const earlier = (i: number) => withTotal(previous)[i]?.avg ?? null;
    const change = (row: Line, i: number) =>
      series.earlier?.comparable || row.avg === null || earlier(i) === null
        ? growth(row.avg, earlier(i))
        : "too little data";
    fields.push(
      { title: "Earlier average", kind: "number", cell: (_, i) => <Rate value={earlier(i)} unit={series.unit} /> },
      { title: "Change", kind: "number", cell: change },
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

interface SharesProps {
  column: SankeyColumn;
  total: number;
  unit: Unit;
  params: Params;
}

export function Shares({ column, total, unit, params }: SharesProps) {
  const fields: Field<Share>[] = [
    ...keyFields<Share>([column.name], params, 0),
    { title: "Average", kind: "number", cell: (row) => <Rate value={row.avg} unit={unit} /> },
    { title: "Share", kind: "number", cell: (row) => percent(row.avg, total) },
    drillField(params),
  ];
  return <Table fields={fields} rows={column.nodes} clickable />;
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
