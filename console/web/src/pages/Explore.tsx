import { useQuery } from "../api";
import { Sankey } from "../charts/Sankey";
import { TimeChart } from "../charts/TimeChart";
import { duration, period } from "../format";
import { Card, Empty, Loaded, NoTraffic, Notes } from "../parts/Card";
import { Filter } from "../parts/Filter";
import { Choice, Counting, Limit, type Options, Segments, Toggle } from "../parts/fields";
import { GroupBy, groupColumns } from "../parts/GroupBy";
import { Shares, Statistics } from "../parts/groups";
import { Link } from "../parts/Link";
import { Range } from "../parts/Range";
import { Source } from "../parts/Source";
import { type Field, Table } from "../parts/Table";
import type { FlowList, Line, Series, Top } from "../types";
import { href, type Params } from "../view";

const defaults = { from: "6h", by: "dst_as", unit: "bits", limit: "10", count: "entering", chart: "stacked" };

const charts: Options = [
  ["stacked", "Stacked"],
  ["lines", "Lines"],
  ["sankey", "Sankey"],
  ["flows", "Flows"],
];
const units: Options = [
  ["bits", "Bits/s"],
  ["packets", "Packets/s"],
  ["flows", "Flows/s"],
  ["in_percent", "% of input speed"],
  ["out_percent", "% of output speed"],
];
const steps: Options = [
  ["", "Automatic"],
  ["10s", "10 seconds"],
  ["1m", "1 minute"],
  ["5m", "5 minutes"],
  ["1h", "1 hour"],
  ["24h", "1 day"],
];
const comparisons: Options = [
  ["", "Nothing"],
  ["previous", "Previous period"],
  ["day", "A day earlier"],
  ["week", "A week earlier"],
];

const billingStep = 300;

function SeriesView({ series, params }: { series: Series; params: Params }) {
  const { forward, reverse, previous, step } = series;
  if (![forward, reverse, previous].some((graph) => graph?.total.avg)) return <NoTraffic />;
  // The view's filter describes the forward direction, and the reverse follows from it.
  const asForward = (row: Line, i: number) => ({ ...row, filter: forward.rows[i]?.filter ?? "" });
  return (
    <>
      <TimeChart series={series} stacked={params.chart !== "lines"} />
      <p class="caption">
        Drag across the graph to zoom. Minimum, maximum and 95th percentile are of whole buckets of {duration(step)}.
        {previous && " The dashed line is the earlier period's total."}{" "}
        {step !== billingStep && (
          <Link to={href("explore", { ...params, step: "5m" })}>Use 5 minutes, as in billing</Link>
        )}
      </p>
      <div id="forward">
        <Statistics series={series} graph={forward} previous={previous} params={params} />
      </div>
      {reverse && (
        <div id="reverse">
          <h3>Reverse direction, below the axis</h3>
          <Statistics series={series} graph={{ ...reverse, rows: reverse.rows.map(asForward) }} params={params} />
        </div>
      )}
    </>
  );
}

function SankeyView({ top, params }: { top: Top; params: Params }) {
  if (top.total === 0) return <NoTraffic />;
  return (
    <>
      {top.by.length < 2 ? (
        <Empty title="A Sankey diagram needs two columns">
          Add another under Group by, or try{" "}
          <Link to={href("explore", { ...params, by: "src_as,exporter,dst_as" })}>src_as, exporter and dst_as</Link>.
        </Empty>
      ) : (
        <Sankey top={top} />
      )}
      <Shares top={top} params={params} />
    </>
  );
}

function FlowsView({ flows }: { flows: FlowList }) {
  if (flows.rows.length === 0) return <NoTraffic />;
  const fields = flows.columns.map(
    (title, i): Field<string[]> => ({
      title,
      cell: (row) =>
        title === "dst_addr" ? (
          <Link
            to={href("routes", { address: row[i], at: row[0], from: flows.from, to: flows.to })}
            title="Show its route"
          >
            {row[i]}
          </Link>
        ) : (
          row[i]
        ),
    }),
  );
  return (
    <>
      <p class="caption">The newest {flows.rows.length} flows. Bytes and packets are as exported, before scaling.</p>
      <Table fields={fields} rows={flows.rows} />
    </>
  );
}

export function Explore({ params: given }: { params: Params }) {
  const params: Params = { ...defaults, ...given };
  const by = groupColumns(params.by);
  const { from, to, filter, count, unit, limit, spread, step, compare, both } = params;
  const scope = { from, to, filter, count, by: by.join(",") };
  const asked = {
    flows: scope,
    top: { ...scope, unit, limit, spread },
    series: { ...scope, unit, limit, spread, step, compare, both },
  };
  const endpoint = params.chart === "flows" ? "flows" : params.chart === "sankey" ? "top" : "series";
  const series = useQuery("series", endpoint === "series" ? asked.series : undefined);
  const top = useQuery("top", endpoint === "top" ? asked.top : undefined);
  const flows = useQuery("flows", endpoint === "flows" ? asked.flows : undefined);
  const { data: answer, failure } = { series, top, flows }[endpoint];
  return (
    <>
      <div class="controls">
        <Range params={params} shown={answer} />
        <GroupBy by={by} />
        <Filter value={filter} failure={failure} />
      </div>
      <div class="controls">
        <Segments name="chart" label="Chart" params={params} options={charts} />
        <Counting params={params} />
        {endpoint !== "flows" && <Choice name="unit" label="Unit" params={params} options={units} />}
        {endpoint !== "flows" && <Limit params={params} />}
        {endpoint === "series" && <Choice name="step" label="Buckets" params={params} options={steps} />}
        {endpoint === "series" && <Choice name="compare" label="Compare with" params={params} options={comparisons} />}
        <div class="toggles">
          {endpoint === "series" && <Toggle name="both" label="Both directions" params={params} />}
          {endpoint !== "flows" && <Toggle name="spread" label="Spread long flows" params={params} />}
        </div>
      </div>
      <Card
        id="result"
        title={endpoint === "flows" ? "Single flows" : by.length > 0 ? `Traffic by ${by.join(", ")}` : "All traffic"}
        aside={answer && period(answer.from, answer.to)}
      >
        <Notes notes={answer?.notes} />
        {endpoint === "series" && (
          <Loaded query={series}>{(data) => <SeriesView series={data} params={params} />}</Loaded>
        )}
        {endpoint === "top" && <Loaded query={top}>{(data) => <SankeyView top={data} params={params} />}</Loaded>}
        {endpoint === "flows" && <Loaded query={flows}>{(data) => <FlowsView flows={data} />}</Loaded>}
        {answer && <Source answer={answer} endpoint={endpoint} params={asked[endpoint]} />}
      </Card>
    </>
  );
}
