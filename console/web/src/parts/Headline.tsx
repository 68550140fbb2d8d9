import type { ComponentChildren } from "preact";

interface Props {
  id?: string;
  title: string;
  hint?: string;
  /** Without one, it shows a dash. */
  value?: ComponentChildren;
  /** It stands by itself, and not within a card. */
  card?: boolean;
  /** What is said below the value. */
  children?: ComponentChildren;
}

/** One large figure, of a row of them. */
export function Headline({ id, title, hint, value, card, children }: Props) {
  return (
    <div class={card ? "card figure" : "figure"} id={id} title={hint}>
      <span class="muted">{title}</span>
      <strong>{value ?? "–"}</strong>
      <span class="muted">{children}</span>
    </div>
  );
}
