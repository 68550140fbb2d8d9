import { apiURL } from "../api";
import type { Answer, Answers } from "../types";
import type { Params } from "../view";

interface Props {
  answer: Answer;
  endpoint: keyof Answers;
  params: Params;
  /** The parameters that fix the answer's time. By default they are its range. */
  pin?: Params;
}

/** Where an answer came from, and the ways to take it elsewhere. */
export function Source({ answer, endpoint, params, pin = { from: answer.from, to: answer.to } }: Props) {
  const pinned = { ...params, ...pin };
  return (
    <footer class="source">
      <details>
        <summary>Show the SQL ({answer.tables.join(", ")})</summary>
        <pre>{answer.sql}</pre>
      </details>
      <span class="exports">
        <a href={apiURL(endpoint, { ...pinned, format: "csv" })}>Export CSV</a>
        <a href={apiURL(endpoint, pinned)}>JSON</a>
      </span>
    </footer>
  );
}
