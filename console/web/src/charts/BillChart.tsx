// Drawn as SVG, unlike the other charts: it must print sharply on white in
// either theme, and its time axis is in the account's zone.

import { useMemo, useState } from "preact/hooks";
import { type Figure, localTime, rate } from "../format";
import type { Bill, BillSeries } from "../types";

const step = 300_000; // milliseconds in a sample
const height = 1000; // of the plot, in its own units

/** A round number at or above the value, of which a quarter is round too. */
function ceiling(value: number): number {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 4)));
  return power * ([1, 1.2, 1.6, 2, 2.4, 3.2, 4, 6, 8].find((n) => n * power >= value) ?? 10);
}

/** The runs of samples for which the test holds, each as its first index and the one after its last. */
function runs(points: Figure[], test: (point: Figure) => boolean): [number, number][] {
  const found: [number, number][] = [];
  points.forEach((point, i) => {
    if (!test(point)) return;
    const last = found.at(-1);
    if (last?.[1] === i) last[1] = i + 1;
    else found.push([i, i + 1]);
  });
  return found;
}

function path(points: Figure[], top: number, filled: boolean): string {
  const y = (i: number) => Math.round(height * (1 - (points[i] ?? 0) / top));
  return runs(points, (point) => point !== null)
    .map(([from, to]) => {
      let d = filled ? `M${from} ${height}` : `M${from} ${y(from)}`;
      for (let i = from; i < to; i++) d += `V${y(i)}H${i + 1}`;
      return filled ? `${d}V${height}Z` : d;
    })
    .join("");
}

/** Up to eight places on the time axis, at local midnights or whole hours where there are some. */
function ticks(start: number, samples: number, zone: string): { at: number; text: string }[] {
  const byDay = samples > 3 * 288;
  const stride = samples > 36 ? 3 : 1; // every zone's offset is whole quarters of an hour
  const first = (stride - ((start / step) % stride)) % stride;
  const found = [];
  for (let at = first; at < samples; at += stride) {
    const text = localTime(start + at * step, zone);
    if (byDay ? text.endsWith("00:00") : stride === 1 || text.endsWith(":00")) {
      found.push({ at, text: byDay ? text.slice(5, 10) : text.slice(11) });
      if (byDay) at += 264;
    }
  }
  return found.filter((_, i) => i % Math.ceil(found.length / 8) === 0);
}

/** The series that is ranked, where that is neither direction by itself. */
function combined(method: string, { in_bps, out_bps }: BillSeries): Figure[] | undefined {
  if (method !== "sum") return undefined;
  return in_bps.map((point, i) => (point === null ? null : point + (out_bps[i] ?? 0)));
}

export function BillChart({ bill, series }: { bill: Bill; series: BillSeries }) {
  const [hovered, setHovered] = useState<number>();
  const zone = bill.terms.time_zone;
  const start = Date.parse(bill.from);
  const total = (Date.parse(bill.to) - start) / step;
  // A period that has only just begun would be a sliver of its whole.
  const samples = Math.min(total, Math.max(12, Math.ceil(series.in_bps.length * 1.02)));
  const commit = bill.billed_bps === null ? null : bill.commit;
  const plot = useMemo(() => {
    const sum = combined(bill.terms.method, series);
    const highest = [series.in_bps, series.out_bps, sum ?? []].flat().reduce((a: number, b) => Math.max(a, b ?? 0), 0);
    const top = ceiling(Math.max(highest, commit ?? 0) * 1.02);
    return {
      top,
      in: path(series.in_bps, top, true),
      out: path(series.out_bps, top, false),
      sum: sum && path(sum, top, false),
      gaps: runs(series.in_bps, (point) => point === null),
      ticks: ticks(start, samples, zone),
    };
  }, [bill, series]);
  const x = (sample: number) => `${(100 * sample) / samples}%`;
  const y = (value: number) => `${100 * (1 - value / plot.top)}%`;
  const hover = (event: PointerEvent) => {
    const box = (event.currentTarget as Element).getBoundingClientRect();
    const at = Math.floor(((event.clientX - box.left) / box.width) * samples);
    setHovered(at >= 0 && at < series.in_bps.length ? at : undefined);
  };
  const billed = bill.billed_bps === null ? "" : `95th percentile ${rate(bill.billed_bps, "bits")}`;
  return (
    <figure class="bill-chart">
      <svg
        role="img"
        aria-label={`5-minute samples of ${bill.account}. ${billed}`}
        onPointerMove={hover}
        onPointerLeave={() => setHovered(undefined)}
      >
        {[0, 1, 2, 3, 4].map((quarter) => {
          const value = (plot.top * quarter) / 4;
          return (
            <g key={quarter}>
              <line class="grid" x2="100%" y1={y(value)} y2={y(value)} />
              <text x="-8" y={y(value)} dy="4" text-anchor="end">
                {rate(value, "bits")}
              </text>
            </g>
          );
        })}
        {plot.ticks.map(({ at, text }) => (
          <text key={at} x={x(at)} y="100%" dy="17" text-anchor="middle">
            {text}
          </text>
        ))}
        {plot.gaps.map(([from, to]) => (
          <rect key={from} class="missing" x={x(from)} width={x(to - from)} height="100%" />
        ))}
        <svg viewBox={`0 0 ${samples} ${height}`} preserveAspectRatio="none" aria-hidden="true">
          <path class="in" d={plot.in} />
          <path class="out" d={plot.out} />
          {plot.sum && <path class="sum" d={plot.sum} />}
        </svg>
        {!!commit && <line class="commit" x2="100%" y1={y(commit)} y2={y(commit)} />}
        {bill.billed_bps !== null && (
          <>
            <line class="percentile" x2="100%" y1={y(bill.billed_bps)} y2={y(bill.billed_bps)} />
            <text class="percentile" x="100%" y={y(bill.billed_bps)} dx="-4" dy="-6" text-anchor="end">
              {billed}
            </text>
          </>
        )}
        {hovered !== undefined && <line class="cursor" x1={x(hovered + 0.5)} x2={x(hovered + 0.5)} y2="100%" />}
      </svg>
      <figcaption class="legend">
        {hovered === undefined ? (
          <>
            <span class="in">In, to our network</span>
            <span class="out">Out</span>
            {plot.sum && <span class="sum">In plus out</span>}
            {billed && <span class="percentile">Billed</span>}
            {!!commit && <span class="commit">Commit</span>}
            {plot.gaps.length > 0 && <span class="missing">Missing</span>}
          </>
        ) : (
          <>
            {localTime(start + hovered * step, zone)}
            <span class="in">In {rate(series.in_bps[hovered] ?? null, "bits")}</span>
            <span class="out">Out {rate(series.out_bps[hovered] ?? null, "bits")}</span>
          </>
        )}
      </figcaption>
    </figure>
  );
}
