import { useCallback } from "preact/hooks";
import { groupText, iso, percent, period, rate } from "../format";
import { Rate } from "../parts/values";
import { colour, type Ink } from "../theme";
import type { Change, Graph, Line, Series } from "../types";
import { change } from "../view";
import { Chart } from "./Chart";
import type { LineSeriesOption, Option } from "./echarts";
import { timeAxis } from "./timeAxis";
import { type TooltipRow, tooltip, tooltipStyle } from "./tooltip";

interface Props {
  series: Series;
  stacked: boolean;
  changes?: Change[];
  size?: "short" | "small";
  /** Each row is drawn as its share of the total. */
  shares?: boolean;
  /** The place of the first row, which gives it its colour. */
  row?: number;
  /** The lowest and highest values that the scale must have room for. */
  reach?: [number, number];
}

const tooltipLines = 12;
const gapsNamed = 5;
const changeColour = "#e0483c";

/** The buckets of the range, or of the earlier period, which is drawn `shift` seconds later than it was. */
type Buckets = Pick<Series, "from" | "times" | "seconds"> & { shift?: number };

/** The part of a bucket that lies within its period, in milliseconds. */
function covered(buckets: Buckets, bucket: number): [number, number] {
  const start = Math.max((buckets.times[bucket] ?? 0) * 1000, Date.parse(buckets.from));
  return [start, start + (buckets.seconds[bucket] ?? 0) * 1000];
}

/** The bucket that is drawn at a place on the time axis. */
function bucketAt({ times, shift = 0 }: Buckets, milliseconds: number): number {
  const after = times.findIndex((time) => (time + shift) * 1000 > milliseconds);
  return after < 0 ? times.length - 1 : Math.max(0, after - 1);
}

/** A line has a gap where its rate is unknown. A point between two gaps is a dot. */
function curve(buckets: Buckets, { points }: Pick<Line, "points">, sign: number): LineSeriesOption {
  const alone = (i: number) => points[i] !== null && (points[i - 1] ?? points[i + 1] ?? null) === null;
  const data = points.map((point, bucket) => {
    const [start, end] = covered(buckets, bucket);
    const value = [(start + end) / 2 + (buckets.shift ?? 0) * 1000, point === null ? "-" : sign * point];
    return alone(bucket) ? { value, symbol: "circle" } : value;
  });
  const showSymbol = points.some((_, i) => alone(i));
  return {
    type: "line",
    data,
    showSymbol,
    ...(showSymbol && { symbol: "none" }),
    symbolSize: 5,
    emphasis: { disabled: true },
  };
}

/** The runs of buckets that have no data, in milliseconds. */
function gaps(series: Series): [number, number][] {
  const runs: [number, number][] = [];
  series.forward.total.points.forEach((point, bucket) => {
    if (point !== null) return;
    const [start, end] = covered(series, bucket);
    const last = runs.at(-1);
    if (last?.[1] === start) last[1] = end;
    else runs.push([start, end]);
  });
  return runs;
}

/** Without shading, a gap in a stack would look like a rate of zero. */
function shading(series: Series, ink: Ink): LineSeriesOption {
  const roomy = (Date.parse(series.to) - Date.parse(series.from)) / 6;
  return {
    type: "line",
    markArea: {
      silent: true,
      itemStyle: { color: ink.line, opacity: 0.6 },
      label: { position: "insideTop", color: ink.text },
      data: gaps(series).map(([start, end]) => [
        { xAxis: start, name: end - start > roomy ? "no data" : "" },
        { xAxis: end },
      ]),
    },
  };
}

/** The sum of the rows, which differs from the total where a router was heard for only a part of the bucket. */
function stackHeight(graph: Graph, bucket: number): number {
  return graph.rows.reduce((sum, line) => sum + (line.points[bucket] ?? 0), 0);
}

function curves(
  { series, stacked, shares, row = 0 }: Props,
  graph: Graph | undefined,
  sign: number,
): LineSeriesOption[] {
  // In a stack, an unknown row takes no room. As a gap, it would hide the rows above it too.
  const stackable = (line: Line): Line => ({
    ...line,
    points: line.points.map((point, bucket) => {
      if (point === null) return graph?.total.points[bucket] === null ? null : 0;
      return shares && graph ? (100 * point) / (stackHeight(graph, bucket) || 1) : point;
    }),
  });
  return (graph?.rows ?? []).map((line, i) => ({
    ...curve(series, stacked ? stackable(line) : line, sign),
    color: colour(row + i, line),
    lineStyle: { width: stacked ? 0 : 1.8 },
    ...(stacked && { stack: `${sign}`, stackStrategy: "all", areaStyle: { opacity: sign > 0 ? 0.82 : 0.55 } }),
  }));
}

function changeLines(changes: Change[]): LineSeriesOption {
  return {
    type: "line",
    markLine: {
      silent: true,
      symbol: ["none", "circle"],
      label: { show: false },
      lineStyle: { color: changeColour, type: "dashed", width: 1.5 },
      data: changes.map((c) => ({ xAxis: Date.parse(c.time) })),
    },
  };
}

function describe({ series, changes, shares, row = 0 }: Props, at: number): HTMLElement {
  const bucket = bucketAt(series, at);
  const value = (line: Line | undefined, i = bucket) => <Rate value={line?.points[i] ?? null} unit={series.unit} />;
  const pair = (line: Line, back: Line | undefined) => (back ? [value(line), " / ", value(back)] : value(line));
  const { forward, reverse, previous, earlier } = series;
  const share = (line: Line) =>
    shares ? ` (${percent(line.points[bucket] ?? null, stackHeight(forward, bucket))})` : "";
  const rows: TooltipRow[] = forward.rows
    .map((line, i) => ({
      label: groupText(line) + share(line),
      value: pair(line, reverse?.rows[i]),
      colour: colour(row + i, line),
    }))
    .slice(0, tooltipLines);
  if (forward.rows.length > 1) rows.push({ label: "Total", value: pair(forward.total, reverse?.total) });
  if (series.counters ?? series.reverse_counters) {
    const counted = (points: Line["points"] = []) => <Rate value={points[bucket] ?? null} unit={series.unit} />;
    const back = reverse ? [" / ", counted(series.reverse_counters)] : [];
    rows.push({ label: "Interface counters", value: [counted(series.counters), ...back] });
  }
  if (earlier) {
    const then = bucketAt(earlier, at);
    rows.push({ label: `Earlier, ${period(...covered(earlier, then))}`, value: value(previous?.total, then) });
  }
  const [start, end] = covered(series, bucket);
  const near = (c: Change) => Math.abs(Date.parse(c.time) - (start + end) / 2) <= series.step * 1000;
  for (const c of changes?.filter(near).slice(0, 4) ?? []) {
    rows.push({ label: c.summary, colour: changeColour });
  }
  return tooltip(period(start, end), rows);
}

function option(props: Props, ink: Ink): Option {
  const { series, changes, shares, size, reach } = props;
  const lines = [...curves(props, series.forward, 1), ...curves(props, series.reverse, -1)];
  if (series.previous && series.earlier && !shares) {
    lines.push({
      ...curve(series.earlier, series.previous.total, 1),
      color: ink.text,
      lineStyle: { type: "dashed", width: 1.3 },
    });
  }
  for (const [points, sign] of [
    [series.counters, 1],
    [series.reverse_counters, -1],
  ] as const) {
    if (points && !shares)
      lines.push({ ...curve(series, { points }, sign), color: ink.text, lineStyle: { width: 1.6 }, z: 5 });
  }
  // Unseen points stretch the scale, which then still ends on round figures.
  if (reach)
    lines.push({
      type: "line",
      data: reach.map((y) => [Date.parse(series.from), y]),
      symbol: "none",
      lineStyle: { width: 0 },
      tooltip: { show: false },
    });
  lines.push(shading(series, ink));
  if (changes) lines.push(changeLines(changes));
  return {
    grid: { left: 78, right: 12, top: 14, bottom: 26 },
    xAxis: timeAxis(Date.parse(series.from), Date.parse(series.to), ink, size === "small" ? 5 : undefined),
    yAxis: {
      type: "value",
      ...(shares && { min: series.reverse ? -100 : 0, max: 100 }),
      ...(size === "small" && { splitNumber: 3 }),
      splitLine: { lineStyle: { color: ink.line } },
      axisLabel: {
        color: ink.muted,
        formatter: (value: number) => (shares ? `${Math.abs(value)}%` : rate(Math.abs(value), series.unit)),
      },
    },
    tooltip: {
      ...tooltipStyle(ink),
      trigger: "axis",
      formatter: (points) => describe(props, Number([[points].flat()[0]?.value].flat()[0])),
    },
    series: lines,
  };
}

/** Rates over time. The reverse direction hangs below the axis, and a drag zooms in. */
export function TimeChart({ series, stacked, changes, size, shares, row, reach }: Props) {
  const draw = useCallback(
    (ink: Ink) => option({ series, stacked, changes, size, shares, row, reach }, ink),
    [series, stacked, changes, size, shares, row, reach],
  );
  const zoom = (from: number, to: number) => {
    const start = Math.max(from, Date.parse(series.from));
    change({ from: iso(start), to: iso(Math.max(Math.min(to, Date.parse(series.to)), start + 1000)) });
  };
  const label = `${shares ? "Shares of traffic" : "Traffic"} from ${period(series.from, series.to)}, on average ${rate(series.forward.total.avg, series.unit)}`;
  const unknown = gaps(series)
    .slice(0, gapsNamed)
    .map((gap) => `. No data from ${period(...gap)}`);
  return <Chart label={label + unknown.join("")} draw={draw} size={size} onDrag={zoom} />;
}
