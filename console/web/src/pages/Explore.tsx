import { SankeyChart } from "../charts/Sankey";
import { SeriesChart } from "../charts/SeriesChart";
import { isBlank, useExploration } from "../exploration";
import { countOf, duration, isPercent, period } from "../format";
import { Card, Empty, Loaded, Notes, Nothing } from "../parts/Card";
import { Filter } from "../parts/Filter";
import { Flows } from "../parts/Flows";
import { Choice, Counting, Limit, type Options, Segments, Toggle } from "../parts/fields";
import { GroupBy } from "../parts/GroupBy";
import { Shares, Statistics } from "../parts/groups";
import { Link } from "../parts/Link";
import { NeedsSampling } from "../parts/NeedsSampling";
import { Range } from "../parts/Range";
import { Source } from "../parts/Source";
import { Rate } from "../parts/values";
import type { Graph, Line, Sankey, Series } from "../types";
import { href, type Params } from "../view";

const charts: Options = [
  ["stacked", "Stacked"],
  ["percent", "100%"],
  ["lines", "Lines"],
  ["grid", "Grid"],
  ["sankey", "Sankey"],
  ["flows", "Flows"],
];
const units: Options = [
  ["bits", "Bits/s (IP)"],
  ["frame_bits", "Bits/s (frames)"],
  ["wire_bits", "Bits/s (wire)"],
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
  ["1w", "1 week"],
  ["1mo", "1 month"],
];
const comparisons: Options = [
  ["", "Nothing"],
  ["previous", "Previous period"],
  ["day", "A day earlier"],
  ["week", "A week earlier"],
  ["month", "A month earlier"],
  ["year", "A year earlier"],
];
const ranks: Options = [
  ["", "Average"],
  ["max", "Maximum"],
  ["last", "Latest"],
  ["p95", "95th percentile"],
];

const countings: Record<Graph["count"], string> = {
  entering: "Traffic counts once, where it enters the network.",
  leaving: "Traffic counts once, where it leaves the network.",
  in: "Traffic counts at each router, as it comes in.",
  out: "Traffic counts at each router, as it goes out.",
  all: "Traffic counts at every sighting.",
};

const earlierLines: Params = { percent: ", in the table.", grid: ", which the dashed lines show." };

const billingStep = 300;

function SeriesView({ series, params }: { series: Series; params: Params }) {
  const { forward, reverse, previous, earlier, step, months } = series;
  if (isBlank(series)) return <Nothing total={forward.total.avg} />;
  // The view's filter describes the forward direction, and the reverse follows from it.
  const asForward = (row: Line, i: number) => ({ ...row, filter: forward.rows[i]?.filter ?? "" });
  return (
    <>
      <SeriesChart series={series} params={params} />
      <p class="caption">
        {countings[forward.count]} Drag across the graph to zoom. Minimum, maximum and 95th percentile are of whole
        buckets of {months ? countOf(months, "month") : duration(step)}.
        {forward.total.points.includes(null) && " Shaded time has no data, and is in no figure."}{" "}
        {step !== billingStep && (
          <Link to={href("explore", { ...params, step: "5m" })}>Use 5 minutes, as in billing</Link>
        )}
      </p>
      {(series.counters ?? series.reverse_counters) && params.chart !== "percent" && params.chart !== "grid" && (
        <p class="caption" id="counters">
          The solid line is what the interface counters show, by five minutes.{" "}
          <Link to={href("interfaces", { from: params.from, to: params.to, order: "differing" })}>
            See where flows differ from them
          </Link>
        </p>
      )}
      {earlier && (
        <p class="caption" id="earlier">
          Compared with <b>{period(earlier.from, earlier.to)}</b>
          {previous?.total.avg === null
            ? ", for which there is no data."
            : (earlierLines[params.chart ?? ""] ?? ", whose total is the dashed line.")}
          {series.by.length > 0 && " The rows are the top ones of either period."}
        </p>
      )}
      <div id="forward">
        {reverse && <h3>Above the axis: traffic {forward.direction}</h3>}
        <Statistics series={series} graph={forward} previous={previous} params={params} />
      </div>
      {reverse && (
        <div id="reverse">
          <h3>Below the axis: traffic {reverse.direction}</h3>
          <Statistics series={series} graph={{ ...reverse, rows: reverse.rows.map(asForward) }} params={params} />
        </div>
      )}
    </>
  );
}

function NeedsColumns({ params }: { params: Params }) {
  return (
    <Empty title="A Sankey diagram needs two columns">
      Add another under Group by, or try{" "}
      <Link to={href("explore", { ...params, by: "src_as,out_if_provider,dst_as" })}>
        src_as, out_if_provider and dst_as
      </Link>
      .
    </Empty>
  );
}

function SankeyView({ sankey, params }: { sankey: Sankey; params: Params }) {
  const { columns, total, unit } = sankey;
  if (!total) return <Nothing total={total} />;
  return (
    <>
      {columns.length < 2 ? <NeedsColumns params={params} /> : <SankeyChart sankey={sankey} params={params} />}
      <p class="caption">
        {countings[sankey.count]} Each column is ranked by itself, and adds up to <Rate value={total} unit={unit} />.
      </p>
      <div class="shares">
        {columns.map((column) => (
          <div key={column.name} id={`shares-${column.name}`}>
            <Shares column={column} total={total} unit={unit} params={params} />
          </div>
        ))}
      </div>
    </>
  );
}

export function Explore({ params: given }: { params: Params }) {
  const { params, endpoint, addsUp, by, asked, series, sankey, flows, answer, failure } = useExploration(given);
  const offered = units.filter(([unit]) => !addsUp || !isPercent(unit));
  const allFlows = flows.data && { [`Export all ${countOf(flows.data.total, "flow")}`]: { page: undefined } };
  return (
    <>
      <div class="controls">
        <Range params={params} shown={answer} />
        {endpoint === "series" && <Choice name="step" label="Buckets" params={params} options={steps} />}
        {endpoint === "series" && <Choice name="compare" label="Compare with" params={params} options={comparisons} />}
        <GroupBy by={by} />
        <Filter value={params.filter} failure={failure} />
      </div>
      <div class="controls">
        <Segments name="chart" label="Chart" params={params} options={charts} />
        <Counting params={params} />
        {endpoint !== "flows" && <Choice name="unit" label="Unit" params={params} options={offered} />}
        {endpoint !== "flows" && <Limit params={params} />}
        {endpoint === "series" && <Choice name="rank" label="Rank by" params={params} options={ranks} />}
        <div class="toggles">
          {endpoint === "series" && <Toggle name="both" label="Both directions" params={params} />}
          {endpoint !== "flows" && <Toggle name="spread" label="Spread long flows" params={params} usual />}
        </div>
        {params.chart === "grid" && (
          <div class="toggles">
            <Toggle name="same_scale" label="Same scale" params={params} usual />
          </div>
        )}
      </div>
      <Card
        id="result"
        title={endpoint === "flows" ? "Single flows" : by.length > 0 ? `Traffic by ${by.join(", ")}` : "All traffic"}
        aside={answer && period(answer.from, answer.to)}
      >
        <Notes notes={answer?.notes} />
        <NeedsSampling answer={answer} />
        {endpoint === "series" && (
          <Loaded query={series}>{(data) => <SeriesView series={data} params={params} />}</Loaded>
        )}
        {endpoint === "sankey" &&
          (by.length > 0 ? (
            <Loaded query={sankey}>{(data) => <SankeyView sankey={data} params={params} />}</Loaded>
          ) : (
            <NeedsColumns params={params} />
          ))}
        {endpoint === "flows" && <Loaded query={flows}>{(data) => <Flows flows={data} params={params} />}</Loaded>}
        {answer && <Source answer={answer} endpoint={endpoint} params={asked[endpoint]} exports={allFlows} />}
      </Card>
    </>
  );
}
