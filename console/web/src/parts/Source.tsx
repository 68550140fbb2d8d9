import { apiURL } from "../api";
import type { Answer, Answers } from "../types";
import type { Params } from "../view";

/** Where an answer came from, and the ways to take it elsewhere. */
export function Source({ answer, endpoint, params }: { answer: Answer; endpoint: keyof Answers; params: Params }) {
  const pinned = { ...params, from: answer.from, to: answer.to };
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
