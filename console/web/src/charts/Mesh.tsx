import { useCallback } from "preact/hooks";
import { colour, type Ink } from "../theme";
import type { StatusOverview } from "../types";
import { Chart } from "./Chart";
import type { Option } from "./echarts";

function option(links: StatusOverview["links"], ink: Ink): Option {
  const names = [...new Set(links.flatMap((link) => [link.from, link.to]))].sort();
  return {
    series: {
      type: "graph",
      layout: "circular",
      top: 40,
      bottom: 40,
      symbolSize: 22,
      itemStyle: { color: colour(0) },
      lineStyle: { color: ink.muted, width: 2 },
      label: { show: true, position: "bottom", color: ink.text },
      emphasis: { focus: "adjacency" },
      data: names.map((name) => ({ name })),
      links: links.map((link) => ({ source: link.from, target: link.to })),
    },
  };
}

export function Mesh({ links }: { links: StatusOverview["links"] }) {
  const draw = useCallback((ink: Ink) => option(links, ink), [links]);
  return <Chart label={`Links: ${links.map((link) => `${link.from} to ${link.to}`).join(", ")}`} draw={draw} />;
}
