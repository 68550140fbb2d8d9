import type { ComponentChildren } from "preact";
import { useContext, useEffect, useState } from "preact/hooks";
import { Refreshes } from "../api";

const pollMilliseconds = 5000;

/** Asks the questions within it again every few seconds, since an attack cannot wait for the page's refresh. */
export function Polling({ children }: { children: ComponentChildren }) {
  const [polls, setPolls] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => document.hidden || setPolls((n) => n + 1), pollMilliseconds);
    return () => clearInterval(timer);
  }, []);
  return <Refreshes.Provider value={useContext(Refreshes) + polls}>{children}</Refreshes.Provider>;
}
