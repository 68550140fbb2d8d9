// Saved views and dashboards. Each holds URLs of the console, whose parameters pass through unread.

import { useState } from "preact/hooks";
import { post, type Query } from "./api";
import type { SavedviewView } from "./types";
import { href, type Params } from "./view";

export type Saved = SavedviewView;

export function paramsOf(url: string): Params {
  return Object.fromEntries(new URL(url, location.href).searchParams);
}

export function pageOf(url: string): string {
  return new URL(url, location.href).pathname.split("/").at(-1) ?? "";
}

export function linkTo({ kind, id, url }: Saved): string {
  // What has no zone is shown in the reader's, unless it has dates, which are then of UTC.
  const params = /=\d{4}-\d\d/.test(url) ? { tz: undefined, ...paramsOf(url) } : paramsOf(url);
  // A range in a dashboard's URL would override each panel's own.
  return href(pageOf(url), kind === "view" ? params : { ...params, from: undefined, to: undefined, id });
}

/** Replaces the one with that id and version, or else makes a new one. */
export function save({ id, version, kind, name, url, panels, shared }: Partial<Saved>): Promise<Query<Saved>> {
  const texts = { version: version?.toString(), panels: JSON.stringify(panels), shared: shared?.toString() };
  return post("views/save", { id, kind, name, url, ...texts });
}

export function remove({ id, version }: Saved): Promise<Query<Saved>> {
  return post("views/delete", { id, version: `${version}` });
}

export interface Changes {
  busy: boolean;
  /** Why the last change failed. */
  problem?: string;
  make: (change: Promise<Query<Saved>>, then?: (saved: Saved) => void) => void;
}

export function useChanges(): Changes {
  const [state, setState] = useState<Omit<Changes, "make">>({ busy: false });
  const make: Changes["make"] = (change, then) => {
    setState({ busy: true });
    void change.then(({ data, failure }) => {
      const message = failure?.message ?? "";
      setState({ busy: false, problem: failure && `${message.charAt(0).toUpperCase()}${message.slice(1)}` });
      if (data) then?.(data);
    });
  };
  return { ...state, make };
}
