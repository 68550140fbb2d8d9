// ECharts knows only UTC and the browser's zone, so the console places and labels the ticks itself.

import type { Ink } from "../theme";
import { fromWallClock, wallClock } from "../zone";
import type { Option } from "./echarts";

const [second, minute, hour, day] = [1000, 60_000, 3600_000, 86400_000];
const intervals = [
  ...[1, 2, 5, 10, 15, 30].flatMap((n) => [n * second, n * minute]),
  ...[1, 2, 3, 6, 12].map((n) => n * hour),
  ...[1, 2, 7, 14].map((n) => n * day),
].sort((a, b) => a - b);
const firstMonday = 4 * day;

/** Round times on the zone's clocks. */
function ticks(from: number, to: number, most: number): number[] {
  const start = wallClock(from);
  const interval = intervals.find((length) => (to - from) / length <= most);
  const months = [1, 2, 3, 6, 12].find((n) => (to - from) / (n * 30 * day) <= most) ?? 60;
  const nth = (n: number) => {
    if (!interval) return fromWallClock(Date.UTC(new Date(start).getUTCFullYear(), n * months));
    const wall = firstMonday + (Math.floor((start - firstMonday) / interval) + n) * interval;
    return interval > hour ? fromWallClock(wall) : wall - (start - from);
  };
  return Array.from({ length: most + 14 }, (_, n) => nth(n)).filter((at) => at >= from && at <= to);
}

const dates = new Intl.DateTimeFormat("en-US", { timeZone: "UTC", month: "short", day: "numeric" });

function label(at: number): string {
  const wall = wallClock(at);
  const text = new Date(wall).toISOString();
  if (wall % day !== 0) return text.slice(11, wall % minute === 0 ? 16 : 19);
  return text.includes("-01-01") ? text.slice(0, 4) : dates.format(wall);
}

export function timeAxis(min: number, max: number, ink: Ink, mostTicks = 12): Option["xAxis"] {
  const customValues = ticks(min, max, mostTicks);
  return {
    type: "time",
    min,
    max,
    axisLine: { lineStyle: { color: ink.line } },
    axisTick: { customValues },
    axisLabel: { color: ink.muted, hideOverlap: true, customValues, formatter: label },
  };
}
