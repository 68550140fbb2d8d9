import { useCallback } from "preact/hooks";
import { groupText, iso, period, rate } from "../format";
import { Rate } from "../parts/values";
import { colour, type Ink } from "../theme";
import type { Change, Graph, Line, Series } from "../types";
import { change } from "../view";
import { Chart } from "./Chart";
import type { LineSeriesOption, Option } from "./echarts";
import { type TooltipRow, tooltip, tooltipStyle } from "./tooltip";

interface Props {
  series: Series;
  stacked: boolean;
  changes?: Change[];
  size?: "short" | "tall";
}

const tooltipLines = 12;
const changeColour = "#e0483c";

/** The part of a bucket that lies within the range, in milliseconds. */
function covered(series: Series, bucket: number): [number, number] {
  const start = Math.max((series.times[bucket] ?? 0) * 1000, Date.parse(series.from));
  return [start, start + (series.seconds[bucket] ?? 0) * 1000];
}

function curve(series: Series, line: Line, sign: number): LineSeriesOption {
  const data = line.points.map((value, bucket) => {
    const [start, end] = covered(series, bucket);
    return [(start + end) / 2, sign * value];
  });
  return { type: "line", data, showSymbol: data.length === 1, symbolSize: 5, emphasis: { disabled: true } };
}

function curves({ series, stacked }: Props, graph: Graph | undefined, sign: number): LineSeriesOption[] {
  return (graph?.rows ?? []).map((line, i) => ({
    ...curve(series, line, sign),
    color: colour(i, line),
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

function describe({ series, changes }: Props, bucket: number): HTMLElement {
  const value = (line: Line | undefined) => <Rate value={line?.points[bucket] ?? 0} unit={series.unit} />;
  const pair = (line: Line, back: Line | undefined) => (back ? [value(line), " / ", value(back)] : value(line));
  const { forward, reverse, previous } = series;
  const rows: TooltipRow[] = forward.rows
    .map((line, i) => ({ label: groupText(line), value: pair(line, reverse?.rows[i]), colour: colour(i, line) }))
    .slice(0, tooltipLines);
  if (forward.rows.length > 1) rows.push({ label: "Total", value: pair(forward.total, reverse?.total) });
  if (previous) rows.push({ label: "Earlier period", value: value(previous.total) });
  const [start, end] = covered(series, bucket);
  const near = (c: Change) => Math.abs(Date.parse(c.time) - (start + end) / 2) <= series.step * 1000;
  for (const c of changes?.filter(near).slice(0, 4) ?? []) {
    rows.push({ label: c.summary, colour: changeColour });
  }
  return tooltip(period(start, end), rows);
}

function option(props: Props, ink: Ink): Option {
  const { series, changes } = props;
  const lines = [...curves(props, series.forward, 1), ...curves(props, series.reverse, -1)];
  if (series.previous) {
    lines.push({
      ...curve(series, series.previous.total, 1),
      color: ink.text,
      lineStyle: { type: "dashed", width: 1.3 },
    });
  }
  if (changes) lines.push(changeLines(changes));
  return {
    useUTC: true,
    grid: { left: 78, right: 12, top: 14, bottom: 26 },
    xAxis: {
      type: "time",
      min: Date.parse(series.from),
      max: Date.parse(series.to),
      axisLine: { lineStyle: { color: ink.line } },
      axisLabel: { color: ink.muted, hideOverlap: true, formatter: { day: "{MMM} {d}" } },
    },
    yAxis: {
      type: "value",
      splitLine: { lineStyle: { color: ink.line } },
      axisLabel: { color: ink.muted, formatter: (value: number) => rate(Math.abs(value), series.unit) },
    },
    tooltip: {
      ...tooltipStyle(ink),
      trigger: "axis",
      formatter: (points) => describe(props, [points].flat()[0]?.dataIndex ?? 0),
    },
    series: lines,
  };
}

/** Rates over time. The reverse direction hangs below the axis, and a drag zooms in. */
export function TimeChart({ series, stacked, changes, size }: Props) {
  const draw = useCallback((ink: Ink) => option({ series, stacked, changes }, ink), [series, stacked, changes]);
  const zoom = (from: number, to: number) => {
    const start = Math.max(from, Date.parse(series.from));
    change({ from: iso(start), to: iso(Math.max(Math.min(to, Date.parse(series.to)), start + 1000)) });
  };
  const label = `Traffic from ${period(series.from, series.to)}, on average ${rate(series.forward.total.avg, series.unit)}`;
  return <Chart label={label} draw={draw} size={size} onDrag={zoom} />;
}
