import { type Figure, rate } from "../format";
import type { Cell, Unit } from "../types";

export function Swatch({ colour }: { colour: string }) {
  return <span class="swatch" style={{ backgroundColor: colour }} />;
}

/** A rate, rounded for reading, with the exact figure behind it. */
export function Rate({ value, unit = "bits" }: { value: Figure; unit?: Unit }) {
  if (value === null) return <span class="muted">{rate(value, unit)}</span>;
  return <data value={value}>{rate(value, unit)}</data>;
}

export function Value({ cell }: { cell: Cell }) {
  return (
    <>
      {cell.value ? <span class="value">{cell.value}</span> : <span class="muted">(none)</span>}
      {cell.name && <span class="muted"> {cell.name}</span>}
    </>
  );
}

export function Bar({ part, whole }: { part: Figure; whole: Figure }) {
  return (
    <span class="bar">
      <span style={{ width: `${part && whole ? (100 * part) / whole : 0}%` }} />
    </span>
  );
}

export function Path({ path }: { path: number[] }) {
  return <span class="mono">{path.join(" ") || "–"}</span>;
}
