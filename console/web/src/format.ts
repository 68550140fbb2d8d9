import type { Cell, Group, Unit } from "./types";
import { wallClock, zone } from "./zone";

/** A figure from the API. It is null for a time that has no data. */
export type Figure = number | null;

const unknown = "unknown";
const rounded = (value: number) => Number(value.toPrecision(3));

function scaled(value: number, symbol: string): string {
  const power = Math.max(0, Math.min(6, Math.floor(Math.log10(rounded(value) || 1) / 3)));
  return `${rounded(value / 1000 ** power)} ${["", "k", "M", "G", "T", "P", "E"][power]}${symbol}`;
}

export function isPercent(unit: string | undefined): boolean {
  return unit === "in_percent" || unit === "out_percent";
}

export function rate(value: Figure, unit: Unit): string {
  if (value === null) return unknown;
  if (isPercent(unit)) return `${rounded(value)}%`;
  return scaled(value, unit === "packets" ? "pkt/s" : unit === "flows" ? "flows/s" : "bit/s");
}

/** The total of a rate over its range. */
export function volume(value: Figure, unit: Unit): string {
  return value === null ? unknown : scaled(value, unit === "packets" ? "pkt" : unit === "flows" ? "flows" : "B");
}

export function percent(part: Figure, whole: Figure): string {
  if (part === null || whole === null) return unknown;
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(1)}%`;
}

export function growth(now: Figure, before: Figure): string {
  if (now === null || before === null) return unknown;
  if (before === 0) return now === 0 ? "–" : "new";
  if (now === 0) return "gone";
  if (now > 10 * before) return `×${count(Math.round(now / before))}`;
  return `${now >= before ? "+" : "−"}${percent(Math.abs(now - before), before)}`;
}

export function count(value: number): string {
  return value.toLocaleString("en-US");
}

/** A count with its noun, whose plural must end in s. */
export function countOf(value: number, noun: string): string {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/** A moment as the API takes it: RFC 3339 in UTC, to the second. */
export function iso(milliseconds: number): string {
  return new Date(milliseconds).toISOString().replace(/\.\d+/, "");
}

/** A moment for reading, to the millisecond. By default it is in the console's zone. */
export function exactMoment(time: string | number, timeZone?: string): string {
  return new Date(wallClock(new Date(time).getTime(), timeZone)).toISOString().slice(0, 23).replace("T", " ");
}

export function moment(time: string | number): string {
  return exactMoment(time).slice(0, 19);
}

export function period(from: string | number, to: string | number): string {
  const [start, end] = [moment(from), moment(to)];
  return `${start} to ${end.startsWith(start.slice(0, 10)) ? end.slice(11) : end} ${zone()}`;
}

export function duration(seconds: number): string {
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ] as const;
  const [size, name] = units.find(([size]) => Math.abs(seconds) >= size) ?? [1, "s"];
  return `${Math.round(seconds / size)} ${name}`;
}

export function ago(time: string): string {
  const at = Date.parse(time);
  return at > 0 ? `${duration(Math.max(0, Date.now() - at) / 1000)} ago` : "never";
}

function cellText(cell: Cell): string {
  return [cell.value || "(none)", cell.name].filter(Boolean).join(" ");
}

export function groupText(group: Group): string {
  return group.other ? "Other" : group.key.map(cellText).join(" · ") || "All traffic";
}

/** A moment to the minute on the clocks of a zone, for bills. */
export function localTime(time: string | number, timeZone: string): string {
  return exactMoment(time, timeZone).slice(0, 16);
}
