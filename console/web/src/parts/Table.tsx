import type { ComponentChildren } from "preact";
import { zoned } from "../zone";

export interface Field<T> {
  title: string;
  cell: (row: T, index: number) => ComponentChildren;
  kind?: "number" | "prose" | "wide";
  hint?: string;
  /** The title is followed by the time zone. */
  zoned?: boolean;
}

interface Props<T> {
  fields: Field<T>[];
  rows: T[];
  rowClass?: (row: T) => string | undefined;
  /** A click anywhere in a row follows the row's first link. */
  clickable?: boolean;
}

function followFirstLink(event: MouseEvent) {
  if (!(event.target instanceof Element) || event.target.closest("a") || getSelection()?.toString()) return;
  event.target.closest("tr")?.querySelector("a")?.click();
}

export function Table<T>({ fields, rows, rowClass, clickable }: Props<T>) {
  return (
    <div class="scroll">
      <table class={clickable ? "clickable" : undefined}>
        <thead>
          <tr>
            {fields.map((field) => (
              <th key={field.title} scope="col" class={field.kind} title={field.hint}>
                {field.zoned ? zoned(field.title) : field.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, i) => (
            <tr key={i} class={rowClass?.(row)} onClick={clickable ? followFirstLink : undefined}>
              {fields.map((field) => (
                <td key={field.title} class={field.kind} data-title={field.title}>
                  {field.cell(row, i)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
