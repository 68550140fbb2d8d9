import { createContext } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import type { Answers, Failure } from "./types";
import { viewedTenant } from "./user";
import { form, href, type Params } from "./view";

export interface Query<T> {
  /** While loading, the answer to the previous question. */
  data?: T;
  failure?: Failure;
  loading: boolean;
  /** The same question is being asked again. */
  refreshing?: boolean;
}

/** Counts refreshes. Every query runs again when it changes. */
export const Refreshes = createContext(0);

export function refresh(): void {
  dispatchEvent(new Event("refresh"));
}

export function apiURL(endpoint: keyof Answers, params: Params = {}): string {
  return href(`api/v1/${endpoint}`, { ...params, as: viewedTenant() });
}

export function ask<T>(url: string, signal: AbortSignal): Promise<Query<T>> {
  return send(url, { signal });
}

/** Makes a change, and then asks every question again. */
export async function post<E extends keyof Answers>(endpoint: E, params: Params): Promise<Query<Answers[E]>> {
  const result = await send<Answers[E]>(apiURL(endpoint), { method: "POST", body: form(params) });
  refresh();
  return result;
}

async function send<T>(url: string, options: RequestInit): Promise<Query<T>> {
  try {
    const response = await fetch(url, options);
    if (response.ok) return { data: await response.json(), loading: false };
    const failure: Failure = await response
      .json()
      .catch(() => ({ message: `The server answered ${response.status}. Reload the page.` }));
    if (failure.down) dispatchEvent(new Event("outage"));
    return { failure, loading: false };
  } catch {
    return { failure: { message: "Weir does not answer. Check that it is running, then try again." }, loading: false };
  }
}

/** Asks the API, and cancels the request once its answer is no longer wanted. Without params it asks nothing. */
export function useQuery<E extends keyof Answers>(endpoint: E, params: Params | undefined): Query<Answers[E]> {
  type T = Answers[E];
  const url = params && apiURL(endpoint, params);
  const question = `${useContext(Refreshes)} ${url}`;
  const [answer, setAnswer] = useState<Query<T> & { question?: string }>({ loading: true });
  useEffect(() => {
    if (!url) return undefined;
    const request = new AbortController();
    void ask<T>(url, request.signal).then((result) => {
      if (!request.signal.aborted) setAnswer({ ...result, question });
    });
    return () => request.abort();
  }, [url, question]);
  if (!url) return { loading: false };
  return answer.question === question
    ? answer
    : { data: answer.data, loading: true, refreshing: answer.question?.endsWith(` ${url}`) };
}

/** The parameter round for a range. One that counts back from now need not start to the second. */
export function roundIfRelative(from: string | undefined): string | undefined {
  return /^-?\d+[a-z]+$/.test(from ?? "") ? "true" : undefined;
}
