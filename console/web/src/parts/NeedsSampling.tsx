import type { Answer, Unsampled } from "../types";
import { type Field, Table } from "./Table";

const fields: Field<Unsampled>[] = [
  { title: "Exporter", cell: (row) => row.exporter },
  { title: "Interface", cell: (row) => row.interface },
  { title: "Needs sampling at", cell: (row) => row.direction },
];

/** All the interfaces that an answer's note on sampling is about. The note names only the first few. */
export function NeedsSampling({ answer }: { answer: Answer | undefined }) {
  if (!answer?.unsampled) return null;
  return (
    <details class="unsampled">
      <summary>Interfaces that need sampling ({answer.unsampled.length})</summary>
      <Table fields={fields} rows={answer.unsampled} />
    </details>
  );
}
