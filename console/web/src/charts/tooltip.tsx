import { type ComponentChildren, render } from "preact";
import { Swatch } from "../parts/values";
import type { Ink } from "../theme";
import type { TooltipComponentOption } from "./echarts";

export interface TooltipRow {
  label: string;
  value?: ComponentChildren;
  colour?: string;
}

export function tooltipStyle(ink: Ink): TooltipComponentOption {
  return { confine: true, backgroundColor: ink.surface, borderColor: ink.line, textStyle: { color: ink.text } };
}

/** A tooltip as an element. ECharts would read a string as HTML, and labels come from routers. */
export function tooltip(title: string, rows: TooltipRow[]): HTMLElement {
  const element = document.createElement("div");
  element.className = "tooltip";
  render(
    <>
      <strong>{title}</strong>
      {rows.map((row, i) => (
        <div key={i}>
          {row.colour && <Swatch colour={row.colour} />}
          <span class="label">{row.label}</span>
          <b>{row.value}</b>
        </div>
      ))}
    </>,
    element,
  );
  return element;
}
