import { useContext } from "preact/hooks";
import { refresh } from "../api";
import { intervalSeconds, RefreshInterval } from "../autoRefresh";
import { iso } from "../format";
import type { Answer } from "../types";
import { change, type Params } from "../view";
import { dateIn, monthIn, zoned } from "../zone";
import { Choice, type Options, Text } from "./fields";
import { Zone } from "./Zone";

const presets: Options = [
  ["5m", "Last 5 minutes"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
  ["24h", "Last 24 hours"],
  ["7d", "Last 7 days"],
  ["30d", "Last 30 days"],
  ["365d", "Last year"],
];

const intervals: Options = [
  ["off", "Off"],
  ["10s", "10 seconds"],
  ["30s", "30 seconds"],
  ["1m", "1 minute"],
  ["5m", "5 minutes"],
];

/** Days and months of the time zone. Picking one puts its dates in the URL. */
const calendar: Record<string, () => Params> = {
  Today: () => ({ from: dateIn(0), to: undefined }),
  Yesterday: () => ({ from: dateIn(-1), to: dateIn(0) }),
  "This month": () => ({ from: monthIn(0), to: undefined }),
  "Last month": () => ({ from: monthIn(-1), to: monthIn(0) }),
};

/** A length as the API takes it, and as the presets write it. */
function lengthText(seconds: number): string {
  if (seconds > 86400 && seconds % 86400 === 0) return `${seconds / 86400}d`;
  if (seconds % 3600 === 0) return `${seconds / 3600}h`;
  return seconds % 60 === 0 ? `${seconds / 60}m` : `${seconds}s`;
}

/** Picks the time range. `shown` is the range on screen, from which the buttons move. */
export function Range({ params, shown }: { params: Params; shown: Answer | undefined }) {
  const interval = useContext(RefreshInterval);
  const preset = params.to ? undefined : presets.find(([value]) => value === params.from)?.[0];
  const [from, to] = shown ? [Date.parse(shown.from), Date.parse(shown.to)] : [Date.now() - 3600_000, Date.now()];
  // A range that would pass the present keeps its length, and follows the present from then on.
  const move = (start: number, end: number) => {
    const seconds = Math.max(1, Math.round(((1 + end - start) * (to - from)) / 1000));
    const last = Math.round((to + end * (to - from)) / 1000) * 1000;
    if (end > 0 && last >= Date.now()) change({ from: lengthText(seconds), to: undefined });
    else change({ from: iso(last - seconds * 1000), to: iso(last) });
  };
  const pick = (value: string) => (value ? change(calendar[value]?.() ?? { from: value, to: undefined }) : move(0, 0));
  const button = (label: string, symbol: string, action: () => void, disabled = false) => (
    <button type="button" aria-label={label} title={label} disabled={disabled} onClick={action}>
      {symbol}
    </button>
  );
  return (
    <>
      <label class="field">
        <span>Time</span>
        <select name="range" value={preset ?? ""} onChange={(e) => pick(e.currentTarget.value)}>
          {presets.map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
          {Object.keys(calendar).map((name) => (
            <option key={name} value={name}>
              {name}
            </option>
          ))}
          <option value="">From and to…</option>
        </select>
      </label>
      {!preset && <Text name="from" label={zoned("From")} params={params} />}
      {!preset && <Text name="to" label={zoned("To")} params={params} placeholder="now" />}
      <fieldset class="segments" aria-label="Move the time range">
        {button("Earlier", "‹", () => move(-0.5, -0.5))}
        {button("Zoom out", "−", () => move(-0.5, 0.5))}
        {button("Zoom in", "+", () => move(0.25, -0.25))}
        {button("Later", "›", () => move(0.5, 0.5), !params.to)}
        {button("Refresh", "↻", refresh)}
      </fieldset>
      <Zone />
      <Choice
        name="refresh"
        label="Auto-refresh"
        params={{ refresh: intervalSeconds(interval) ? interval : "off" }}
        options={intervals}
      />
    </>
  );
}
