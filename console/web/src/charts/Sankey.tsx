import { useCallback } from "preact/hooks";
import { cellText, rate } from "../format";
import { colour, grey, type Ink } from "../theme";
import type { Top } from "../types";
import { Chart } from "./Chart";
import type { Option } from "./echarts";
import { tooltip, tooltipStyle } from "./tooltip";

/** Each column's values are the nodes of one level; each row adds its rate to the links that join its values. */
function network(top: Top) {
  const nodes = new Map<string, { text: string; depth: number; other: boolean }>();
  const links = new Map<string, { source: string; target: string; value: number }>();
  for (const row of top.rows) {
    const ids = top.by.map((_, depth) => {
      const cell = row.key[depth];
      const id = JSON.stringify([depth, cell?.value]);
      nodes.set(id, { text: cell ? cellText(cell) : "Other", depth, other: row.other });
      return id;
    });
    ids.slice(1).forEach((target, i) => {
      const source = ids[i] ?? "";
      links.set(source + target, { source, target, value: row.avg + (links.get(source + target)?.value ?? 0) });
    });
  }
  return { nodes, links: [...links.values()] };
}

function option(top: Top, ink: Ink): Option {
  const { nodes, links } = network(top);
  const text = (id: string | undefined) => nodes.get(id ?? "")?.text ?? "";
  return {
    tooltip: {
      ...tooltipStyle(ink),
      formatter: (points) => {
        const point = [points].flat()[0];
        const link = point?.dataType === "edge" ? links[point.dataIndex] : undefined;
        const title = link ? `${text(link.source)} → ${text(link.target)}` : text(point?.name);
        return tooltip(title, [{ label: "Average", value: rate(Number(point?.value), top.unit) }]);
      },
    },
    series: {
      type: "sankey",
      left: 4,
      right: 4,
      top: 10,
      bottom: 10,
      nodeGap: 10,
      nodeWidth: 14,
      draggable: false,
      emphasis: { focus: "adjacency" },
      lineStyle: { color: "gradient", opacity: 0.35 },
      label: { color: ink.text, textBorderWidth: 0, formatter: ({ name }) => text(name) },
      links,
      data: [...nodes].map(([name, node], i) => ({
        name,
        depth: node.depth,
        itemStyle: { color: node.other ? grey : colour(i) },
        label: { position: node.depth === top.by.length - 1 ? "left" : "right" },
      })),
    },
  };
}

export function Sankey({ top }: { top: Top }) {
  const draw = useCallback((ink: Ink) => option(top, ink), [top]);
  return <Chart label={`Traffic from ${top.by.join(" to ")}`} draw={draw} size="tall" />;
}
