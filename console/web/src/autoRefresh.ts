import { createContext } from "preact";
import { useEffect, useState } from "preact/hooks";

/** The URL's refresh, or the page's default for it. */
export const RefreshInterval = createContext("off");

const [shortest, longest] = [5, 86400]; // seconds

/** Reads 30s, 5m or 1h. Anything else is 0, for never. */
export function intervalSeconds(interval: string): number {
  const [, n, unit] = /^(\d+)([smh]?)$/.exec(interval) ?? [];
  const seconds = Number(n ?? 0) * (unit === "h" ? 3600 : unit === "m" ? 60 : 1);
  return seconds && Math.min(Math.max(seconds, shortest), longest);
}

/** Counts refreshes. None comes by itself while the tab is hidden, or an answer is awaited, which it would cancel. */
export function useRefreshes(interval: string): number {
  const [refreshes, setRefreshes] = useState(0);
  useEffect(() => {
    const next = () => setRefreshes((n) => n + 1);
    const tick = () => !document.hidden && !document.querySelector("[aria-busy=true]") && next();
    const seconds = intervalSeconds(interval);
    const timer = seconds > 0 ? setInterval(tick, seconds * 1000) : undefined;
    addEventListener("refresh", next);
    if (timer) document.addEventListener("visibilitychange", tick);
    return () => {
      clearInterval(timer);
      removeEventListener("refresh", next);
      document.removeEventListener("visibilitychange", tick);
    };
  }, [interval]);
  return refreshes;
}
