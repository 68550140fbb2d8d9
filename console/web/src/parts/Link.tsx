import type { ComponentChildren } from "preact";
import { go } from "../view";

interface Props {
  to: string;
  current?: boolean;
  title?: string;
  children: ComponentChildren;
}

/** A link to another view, followed without loading the page again. */
export function Link({ to, current, title, children }: Props) {
  const follow = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(to);
  };
  return (
    <a href={to} title={title} aria-current={current ? "page" : undefined} onClick={follow}>
      {children}
    </a>
  );
}
