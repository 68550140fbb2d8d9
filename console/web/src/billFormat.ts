// How the figures of a bill are written.

import { type Figure, localTime, rate, volume } from "./format";
import type { Bill, BillingFigures } from "./types";

export function billed(figures: BillingFigures): string {
  return figures.billed_bytes === null ? rate(figures.billed_bps, "bits") : volume(figures.billed_bytes, "bits");
}

/** An amount keeps its digits, so it never passes through a number. */
export function money(amount: string | null, bill: Bill): string {
  return amount === null
    ? "–"
    : `${amount.replace(/\B(?=(\d{3})+(\.|$))(?<!\.\d*)/g, ",")} ${bill.terms.currency}`.trim();
}

/** A share that is nearly whole is not rounded up to it. */
export function coverage(share: Figure): string {
  return share === null ? "unknown" : `${Math.floor(share * 1e4 + 1e-6) / 100}%`;
}

export const ratio = (value: Figure) => value?.toFixed(3) ?? "unknown";
export const error = (share: Figure) => (share === null ? "unknown" : `±${(100 * share).toFixed(2)}%`);

export function billPeriod({ from, to, terms }: Bill): string {
  return `${localTime(from, terms.time_zone)} to ${localTime(to, terms.time_zone)} ${terms.time_zone}`;
}
