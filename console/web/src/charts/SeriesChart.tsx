import { useMemo } from "preact/hooks";
import { groupText } from "../format";
import { Swatch } from "../parts/values";
import { colour } from "../theme";
import type { Graph, Series } from "../types";
import type { Params } from "../view";
import { TimeChart } from "./TimeChart";

/** The series of one row. */
function only(series: Series, row: number): Series {
  const cut = (graph: Graph): Graph => {
    const total = graph.rows[row] ?? graph.total;
    return { ...graph, rows: [total], total };
  };
  const { forward, reverse, previous, counters, reverse_counters, ...rest } = series;
  return { ...rest, forward: cut(forward), reverse: reverse && cut(reverse), previous: previous && cut(previous) };
}

/** The highest rate of any top group. */
function highest(...graphs: (Graph | undefined)[]): number {
  const rows = graphs.flatMap((graph) => graph?.rows.filter((row) => !row.other) ?? []);
  return Math.max(0, ...rows.map((row) => row.points.reduce((most: number, point) => Math.max(most, point ?? 0), 0)));
}

/** A small graph for each row. The rest would dwarf the others, so it never shares their scale. */
function SmallMultiples({ series, sameScale }: { series: Series; sameScale: boolean }) {
  const parts = useMemo(() => series.forward.rows.map((_, row) => only(series, row)), [series]);
  const reach = useMemo(
    (): [number, number] => [-highest(series.reverse), highest(series.forward, series.previous)],
    [series],
  );
  return (
    <div class="multiples">
      {parts.map((part, row) => {
        const line = part.forward.total;
        return (
          <figure key={line.filter}>
            <figcaption>
              <Swatch colour={colour(row, line)} />
              {groupText(line)}
              {sameScale && line.other && <span class="muted"> (on its own scale)</span>}
            </figcaption>
            <TimeChart
              series={part}
              stacked
              size="small"
              row={row}
              reach={sameScale && !line.other ? reach : undefined}
            />
          </figure>
        );
      })}
    </div>
  );
}

/** A series, drawn as Explore's parameters say. */
export function SeriesChart({ series, params, size }: { series: Series; params: Params; size?: "short" }) {
  if (params.chart === "grid") return <SmallMultiples series={series} sameScale={params.same_scale !== "false"} />;
  return (
    <TimeChart series={series} stacked={params.chart !== "lines"} shares={params.chart === "percent"} size={size} />
  );
}
