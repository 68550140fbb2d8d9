import { apiURL } from "../api";
import type { Answer, Answers } from "../types";
import type { Params } from "../view";

interface Props {
  answer: Answer;
  endpoint: keyof Answers;
  params: Params;
  /** The parameters that fix the answer's time. By default they are its range. */
  pin?: Params;
  /** The CSV files on offer, each with its further parameters. */
  exports?: Record<string, Params>;
}

const seriesExports = { "Export the table": { rows: "groups" }, "Export the graph": {} };

/** Where an answer came from, and the ways to take it elsewhere. */
export function Source({ answer, endpoint, params, pin = { from: answer.from, to: answer.to }, exports }: Props) {
  const pinned = { ...params, ...pin };
  const files = exports ?? (endpoint === "series" ? seriesExports : { "Export CSV": {} });
  return (
    <footer class="source">
      {answer.sql && (
        <details>
          <summary>Show the SQL ({answer.tables.join(", ")})</summary>
          <pre>{answer.sql}</pre>
        </details>
      )}
      <span class="exports">
        {Object.entries(files).map(([text, more]) => (
          <a key={text} href={apiURL(endpoint, { ...pinned, ...more, format: "csv" })}>
            {text}
          </a>
        ))}
        <a href={apiURL(endpoint, pinned)}>JSON</a>
      </span>
    </footer>
  );
}
