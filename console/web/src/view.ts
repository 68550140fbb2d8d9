// The URL is the page's only state, so that any view can be shared and Back works.
// Links are relative, so the console also works below a proxy's path.

import { useEffect, useState } from "preact/hooks";
import { chosenZone, dateIn } from "./zone";

export type Params = Record<string, string | undefined>;

export interface View {
  page: string;
  params: Params;
}

const timeParams = ["from", "to", "at", "before_from", "before_to"];
const undated = /^\s*(?:(today|yesterday)[\s_t]*|(?=\d\d?:\d\d))(.*)$/i;

/** Gives a time such as 08:00 or "yesterday 13:00" its date, so that the URL means the same tomorrow. */
function dated(time: string): string {
  const parts = undated.exec(time);
  if (!parts) return time;
  return `${dateIn(parts[1]?.toLowerCase() === "yesterday" ? -1 : 0)} ${parts[2]}`.trim();
}

function current(): View {
  const page = location.pathname.split("/").at(-1) ?? "";
  const params: Params = Object.fromEntries(new URLSearchParams(location.search));
  for (const name of timeParams) {
    const time = params[name];
    if (!time || dated(time) === time) continue;
    params[name] = dated(time);
    history.replaceState(null, "", href(page, params));
  }
  return { page, params };
}

/** The parameters that are not empty. */
export function form(params: Params): URLSearchParams {
  return new URLSearchParams(Object.entries(params).filter((pair): pair is [string, string] => !!pair[1]));
}

/** A relative URL, without the parameters that are empty. It keeps the time zone, unless the parameters have tz. */
export function href(path: string, params: Params = {}): string {
  const query = form("tz" in params ? params : { ...params, tz: chosenZone() });
  return `./${path}${query.size > 0 ? `?${query}` : ""}`;
}

export function go(url: string): void {
  if (new URL(url, location.href).href !== location.href) history.pushState(null, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Changes some of the present page's parameters. A list that has pages starts again at its first. */
export function change(params: Params): void {
  const view = current();
  go(href(view.page, { ...view.params, page: undefined, ...params }));
}

export function useView(): View {
  const [view, setView] = useState(current);
  useEffect(() => {
    const update = () => setView(current());
    addEventListener("popstate", update);
    return () => removeEventListener("popstate", update);
  }, []);
  return view;
}

/** A filter for one exporter. Two sites may each have an exporter with that address. */
export function exporterFilter(address: string, site: string | undefined): string {
  return `${site ? `site = ${JSON.stringify(site)} and ` : ""}exporter = ${address}`;
}

/** A filter that matches what both filters match. */
export function both(first: string | undefined, second: string): string {
  if (!first?.trim()) return second;
  if (!/\b(or|not)\b/i.test(first) && ` and ${first} and `.includes(` and ${second} and `)) {
    return first;
  }
  return `${/\bor\b/i.test(first) ? `(${first})` : first} and ${second}`;
}
