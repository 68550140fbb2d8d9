import { useCallback } from "preact/hooks";
import { period, rate } from "../format";
import { Rate } from "../parts/values";
import { colour, type Ink } from "../theme";
import type { AttackAttack } from "../types";
import { Chart } from "./Chart";
import type { Option } from "./echarts";
import { timeAxis } from "./timeAxis";
import { tooltip, tooltipStyle } from "./tooltip";

export type AttackUnit = "bits" | "packets";

function option(attack: AttackAttack, unit: AttackUnit, ink: Ink): Option {
  const { graph } = attack;
  const [start, step] = [Date.parse(graph.start), graph.step_seconds * 1000];
  const known = (value: number | undefined) => (value === undefined || value < 0 ? null : value);
  const values = unit === "bits" ? graph.bps : graph.pps;
  const threshold = unit === "bits" ? attack.threshold_bps : attack.threshold_pps;
  const describe = (i: number) =>
    tooltip(period(start + i * step, start + (i + 1) * step), [
      { label: "Bits", value: <Rate value={known(graph.bps[i])} /> },
      { label: "Packets", value: <Rate value={known(graph.pps[i])} unit="packets" /> },
    ]);
  return {
    grid: { left: 78, right: 12, top: 14, bottom: 26 },
    xAxis: timeAxis(start, start + values.length * step, ink),
    yAxis: {
      type: "value",
      splitLine: { lineStyle: { color: ink.line } },
      axisLabel: { color: ink.muted, formatter: (value: number) => rate(value, unit) },
    },
    tooltip: {
      ...tooltipStyle(ink),
      trigger: "axis",
      formatter: (points) => describe([points].flat()[0]?.dataIndex ?? 0),
    },
    series: [
      {
        type: "line",
        data: values.map((value, i) => [start + (i + 0.5) * step, known(value) ?? "-"]),
        showSymbol: values.length < 3,
        color: colour(3),
        lineStyle: { width: 1.8 },
        areaStyle: { opacity: 0.25 },
        emphasis: { disabled: true },
        markLine: {
          silent: true,
          symbol: "none",
          label: { position: "insideEndTop", color: ink.text, formatter: "threshold" },
          lineStyle: { color: ink.muted, type: "dashed" },
          data: threshold === undefined ? [] : [{ yAxis: threshold }],
        },
      },
    ],
  };
}

/** An attack's rate over time, from its own record, which outlives the flows. */
export function AttackChart({ attack, unit }: { attack: AttackAttack; unit: AttackUnit }) {
  const draw = useCallback((ink: Ink) => option(attack, unit, ink), [attack, unit]);
  const peak = rate(unit === "bits" ? attack.peak_bps : attack.peak_pps, unit);
  return <Chart label={`The attack on ${attack.target}, with a peak of ${peak}`} draw={draw} size="short" />;
}
