import { useEffect, useRef, useState } from "preact/hooks";
import { apiURL, ask, refresh } from "../api";
import type { StatusHealth, StatusProblem } from "../types";

const calmMilliseconds = 30_000;
const downMilliseconds = 3_000;

/** What is down. It is asked again after a query has met an outage, and the page refreshes when that changes. */
function useOutages(): StatusProblem[] {
  const [down, setDown] = useState<StatusProblem[]>([]);
  const shown = useRef<string | undefined>(undefined);
  useEffect(() => {
    let request = new AbortController();
    let timer = 0;
    const check = async () => {
      clearTimeout(timer);
      request.abort();
      request = new AbortController();
      const { signal } = request;
      const { data } = await ask<StatusHealth>(apiURL("health"), signal);
      if (signal.aborted) return;
      timer = setTimeout(check, data?.down.length ? downMilliseconds : calmMilliseconds);
      if (!data) return; // each query says so itself if Weir does not answer
      const names = data.down.map((problem) => problem.subject).join();
      if (shown.current !== undefined && shown.current !== names) refresh();
      shown.current = names;
      setDown(data.down);
    };
    const onOutage = () => !shown.current && void check();
    void check();
    addEventListener("outage", onOutage);
    return () => {
      clearTimeout(timer);
      request.abort();
      removeEventListener("outage", onOutage);
    };
  }, []);
  return down;
}

export function Outages() {
  return (
    <>
      {useOutages().map((problem) => (
        <p class="outage" role="alert" key={problem.subject}>
          <strong>{problem.subject} is down.</strong> {problem.what} {problem.advice}
        </p>
      ))}
    </>
  );
}
